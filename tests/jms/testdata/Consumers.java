import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import javax.jms.Message;
import javax.jms.Queue;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.*;

/** Acknowledgements, prefetch, browsers and the kinds of subscription. */
public class Consumers extends JmsTest {
    public void everyModeDrainsAQueueWithEveryPrefetch() throws Exception {
        for (int mode : new int[] {AUTO, CLIENT, DUPS_OK, TRANSACTED, INDIVIDUAL}) {
            for (int prefetch : new int[] {0, 1, 2, 7, 1000}) {
                Queue queue = queue("mode" + mode + ".prefetch" + prefetch);
                fill(queue, 25);
                Session session = session(mode, "jms.prefetchPolicy.all=" + prefetch);
                MessageConsumer consumer = session.createConsumer(queue);
                List<Message> messages = new ArrayList<>();
                for (String number : numbers(0, 25)) messages.add(0, expect(consumer, number));
                if (mode == TRANSACTED) session.commit();
                for (Message message : messages) message.acknowledge();
                awaitDepth(queue, 0);
            }
        }
    }

    public void batchedAcknowledgementsCoverExactlyWhatWasReceived() throws Exception {
        for (int mode : new int[] {AUTO, DUPS_OK}) {
            fill(QUEUE, 100);
            Session session = session(mode, "jms.optimizeAcknowledge=true&jms.prefetchPolicy.all=10");
            expect(session.createConsumer(QUEUE), numbers(0, 45));
            session.close();
            check(!expect(session().createConsumer(queue("work?consumer.prefetchSize=0")), "45").getJMSRedelivered(), "45 was only prefetched");
            expect(session().createConsumer(queue("work?consumer.prefetchSize=0")), numbers(46, 100));
            awaitDepth(QUEUE, 0);
        }
    }

    public void dupsOkKeepsATopicFlowing() throws Exception {
        Session session = session(DUPS_OK, "jms.clientID=c&jms.prefetchPolicy.all=10");
        MessageConsumer plain = session.createConsumer(topic("news")), durable = session.createDurableSubscriber(topic("news"), "d");
        fill(topic("news"), 203);
        expect(plain, numbers(0, 203));
        expect(durable, numbers(0, 203));
        durable.close();
        send(session, topic("news"), "marker");
        expect(session.createDurableSubscriber(topic("news"), "d"), "marker");
    }

    public void recoverRedeliversWhatIsUnacknowledged() throws Exception {
        for (int prefetch : new int[] {0, 1, 100}) {
            fill(QUEUE, 6);
            Session session = session(CLIENT, NO_DELAY + "&jms.prefetchPolicy.all=" + prefetch);
            MessageConsumer consumer = session.createConsumer(QUEUE);
            expect(consumer, "0", "1").acknowledge();
            expect(consumer, "2", "3");
            session.recover();
            equal(expect(consumer, "2").getIntProperty("JMSXDeliveryCount"), 2);
            expect(consumer, "3", "4", "5").acknowledge();
            awaitDepth(QUEUE, 0);
            session.close();
        }
    }

    public void onlyWhatTheProgramSawIsRedelivered() throws Exception {
        for (int mode : new int[] {CLIENT, TRANSACTED, INDIVIDUAL}) {
            for (boolean closesConnection : new boolean[] {false, true}) {
                fill(QUEUE, 5);
                Connection connection = connect("");
                Session session = session(connection, mode);
                MessageConsumer consumer = session.createConsumer(QUEUE);
                expect(consumer, "0", "1");
                awaitPrefetched(consumer, 3);
                if (!closesConnection) session.close();
                connection.close();
                consumer = session().createConsumer(QUEUE);
                List<Integer> counts = new ArrayList<>();
                for (String number : numbers(0, 5)) counts.add(expect(consumer, number).getIntProperty("JMSXDeliveryCount"));
                equal(mode + " " + counts, mode + " [2, 2, 1, 1, 1]");
                consumer.close();
            }
        }
    }

    public void aRolledBackMessageIsRedeliveredToTheNextConsumer() throws Exception {
        fill(QUEUE, 1);
        Session session = session(TRANSACTED, NO_DELAY);
        MessageConsumer consumer = session.createConsumer(QUEUE);
        for (int count = 1; count <= 3; count++) {
            equal(receive(consumer).getIntProperty("JMSXDeliveryCount"), count);
            session.rollback();
        }
        session.close();
        // As with ActiveMQ, the retries that the client has made by itself count as one delivery.
        equal(receive(session().createConsumer(QUEUE)).getIntProperty("JMSXDeliveryCount"), 2);
    }

    public void aConsumerThatIsClosedBeforeTheCommitTakesPartInIt() throws Exception {
        fill(QUEUE, 4);
        Session session = session(TRANSACTED, NO_DELAY);
        for (boolean commits : new boolean[] {false, true}) {
            MessageConsumer consumer = session.createConsumer(QUEUE);
            equal(expect(consumer, "0", "1").getJMSRedelivered(), commits);
            consumer.close();
            if (commits) session.commit();
            else session.rollback();
        }
        check(!expect(session().createConsumer(QUEUE), "2", "3").getJMSRedelivered(), "3 was only prefetched");
    }

    public void aPrefetchOfZeroTakesOnlyWhatIsAskedFor() throws Exception {
        Session session = session(AUTO, "jms.prefetchPolicy.all=0");
        MessageConsumer first = session.createConsumer(QUEUE), second = session.createConsumer(QUEUE);
        equal(first.receiveNoWait(), null);
        equal(first.receive(20), null);
        for (String number : numbers(0, 50)) {
            send(session, QUEUE, number);
            equal(text(second.receiveNoWait()), number);
        }
        Future<Void> waiting = inBackground(() -> equal(text(first.receive()), "last"));
        send(session(), QUEUE, "last");
        waiting.get();
    }

    public void receiveNoWaitFindsWhatIsOnlyInTheStore() throws Exception {
        fill(QUEUE, 3000);
        ask("crash");
        MessageConsumer consumer = session(AUTO, "jms.prefetchPolicy.all=0").createConsumer(QUEUE, "n = 0 OR n = 2999");
        equal(text(consumer.receiveNoWait()), "0");
        equal(text(consumer.receiveNoWait()), "2999");
        equal(consumer.receiveNoWait(), null);
    }

    public void browsersSeeAllAndTakeNothing() throws Exception {
        fill(QUEUE, 2500);
        for (int prefetch : new int[] {0, 1, 500}) {
            for (int mode : new int[] {AUTO, CLIENT, TRANSACTED}) {
                Session session = session(mode, "jms.prefetchPolicy.all=" + prefetch);
                if (prefetch == 500) equal(browse(session.createBrowser(QUEUE)), numbers(0, 2500));
                equal(browse(session.createBrowser(QUEUE, "n >= 2480")), numbers(2480, 2500));
                equal(browse(session.createBrowser(queue("empty"))), List.of());
                if (mode == TRANSACTED) session.commit();
            }
        }
        check(!expect(session().createConsumer(QUEUE), "0").getJMSRedelivered(), "a browser has counted as a delivery");
    }

    public void aBrowserSeesMessagesThatAConsumerHasPrefetched() throws Exception {
        fill(QUEUE, 5);
        awaitPrefetched(session().createConsumer(QUEUE), 5);
        equal(browse(session().createBrowser(QUEUE)), numbers(0, 5));
    }

    public void aBrowserCoversACompositeAndAWildcard() throws Exception {
        fill(queue("part.a"), 3);
        fill(queue("part.b"), 4);
        equal(browse(session().createBrowser(queue("part.a,part.b"))).size(), 7);
        equal(browse(session().createBrowser(queue("part.*"))).size(), 7);
        equal(browse(session().createBrowser(queue("none.*"))).size(), 0);
    }

    public void anExclusiveConsumerHandsOverInOrder() throws Exception {
        Queue exclusive = queue("work?consumer.exclusive=true");
        MessageConsumer first = session().createConsumer(exclusive), second = session().createConsumer(exclusive);
        fill(QUEUE, 20);
        expect(first, numbers(0, 10));
        first.close();
        expect(second, numbers(10, 20));
    }

    public void aGroupStaysWithOneConsumerUntilThatCloses() throws Exception {
        Session session = session();
        MessageConsumer first = session().createConsumer(QUEUE);
        send(session, QUEUE, "start", "JMSXGroupID", "g", "JMSXGroupSeq", 1);
        Message start = expect(first, "start");
        equal(start.getStringProperty("JMSXGroupID") + start.getIntProperty("JMSXGroupSeq"), "g1");
        MessageConsumer second = session().createConsumer(QUEUE);
        for (String number : numbers(0, 10)) send(session, QUEUE, number, "JMSXGroupID", "g");
        expect(first, numbers(0, 5));
        first.close();
        expect(second, numbers(5, 10));
    }

    public void noLocalSkipsTheOwnConnection() throws Exception {
        Connection connection = connect("jms.clientID=c");
        Session session = session(connection, AUTO), transacted = session(connection, TRANSACTED);
        Topic news = topic("news");
        MessageConsumer plain = session.createConsumer(news, null, true), durable = session.createDurableSubscriber(news, "d", null, true);
        send(session, news, "own");
        send(transacted, news, "own, in a transaction");
        transacted.commit();
        send(session(), news, "other");
        expect(plain, "other");
        expect(durable, "other");
        durable.close();
        send(session, news, "own, while closed");
        send(session(), news, "other");
        expect(session.createDurableSubscriber(news, "d", null, true), "other");
    }

    public void aDurableSubscriptionStartsAfreshWhenChangedOrRemoved() throws Exception {
        Session session = session(AUTO, "jms.clientID=c");
        Topic news = topic("news");
        session.createDurableSubscriber(news, "d", "n > 1", false).close();
        fill(news, 4);
        MessageConsumer same = session.createDurableSubscriber(news, "d", "n > 1", false);
        expect(same, "2");
        refused(JMSException.class, "in use", () -> session.unsubscribe("d"));
        refused(JMSException.class, "in use", () -> session.createDurableSubscriber(news, "d", "n > 1", false));
        same.close();
        MessageConsumer changed = session.createDurableSubscriber(news, "d");
        fill(news, 2);
        expect(changed, "0");
        changed.close();
        session.unsubscribe("d");
        refused(InvalidDestinationException.class, "", () -> session.unsubscribe("d"));
        MessageConsumer again = session.createDurableSubscriber(news, "d");
        send(session, news, "marker");
        expect(again, "marker");
        refused(InvalidClientIDException.class, "in use", () -> connect("jms.clientID=c"));
    }

    public void wildcardsAndCompositesNameTheRealDestination() throws Exception {
        Session session = session();
        MessageConsumer queues = session.createConsumer(queue("eu.>")), topics = session.createConsumer(topic("*.prices"));
        MessageConsumer mixed = session.createConsumer(queue("us.orders,topic://us.news"));
        send(session, queue("eu.fr.orders,topic://eu.prices,us.orders"), "all");
        expect(queues, "all");
        expect(topics, "all");
        expect(mixed, "all");
        send(session, queue("eu.de"), "one");
        equal(expect(queues, "one").getJMSDestination(), queue("eu.de"));
        send(session, topic("us.news"), "news");
        equal(expect(mixed, "news").getJMSDestination(), topic("us.news"));
    }

    public void aConsumerOfTwoMembersOfACompositeCommitsBoth() throws Exception {
        Session session = session(TRANSACTED, "jms.checkForDuplicates=false");
        MessageConsumer consumer = session.createConsumer(queue("part.*"));
        fill(queue("part.a,part.b"), 3);
        receive(consumer, 6);
        session.commit();
        awaitDepth(queue("part.a"), 0);
        awaitDepth(queue("part.b"), 0);
    }

    public void aClientThatSortsByPriorityAcknowledgesEverything() throws Exception {
        for (int mode : new int[] {AUTO, CLIENT, TRANSACTED}) {
            Session session = session(mode, "jms.messagePrioritySupported=true"), sender = session();
            MessageConsumer consumer = session.createConsumer(QUEUE);
            for (int priority : new int[] {1, 9, 4, 7, 0, 8}) sender.createProducer(QUEUE).send(sender.createTextMessage("" + priority), DeliveryMode.PERSISTENT, priority, 0);
            awaitPrefetched(consumer, 6);
            // One acknowledgement cannot name several messages that are out of order, at ActiveMQ either.
            for (String priority : List.of("9", "8", "7", "4", "1", "0")) {
                expect(consumer, priority).acknowledge();
                if (mode == TRANSACTED) session.commit();
            }
            awaitDepth(QUEUE, 0);
            session.close();
        }
    }

    public void aMessageThatExpiresInTheClientIsSettled() throws Exception {
        Queue queue = queue("expiring");
        for (int mode : new int[] {AUTO, CLIENT, TRANSACTED}) {
            Session session = session(mode, ""), sender = session();
            MessageConsumer consumer = session.createConsumer(queue);
            send(sender, queue, "before");
            Message brief = sender.createTextMessage("brief");
            sender.createProducer(queue).send(brief, DeliveryMode.PERSISTENT, 4, 300);
            send(sender, queue, "after");
            await(() -> System.currentTimeMillis() > brief.getJMSExpiration(), true);
            expect(consumer, "before", "after").acknowledge();
            if (mode == TRANSACTED) session.commit();
            awaitDepth(queue, 0);
            expect(sender.createConsumer(queue("DLQ.expiring")), "brief");
            session.close();
            sender.close();
        }
    }

    public void aPoisonMessageGoesToTheDeadLetterQueue() throws Exception {
        for (int mode : new int[] {AUTO, CLIENT, TRANSACTED}) {
            fill(QUEUE, 3);
            Session session = session(mode, NO_DELAY + "&jms.redeliveryPolicy.maximumRedeliveries=2");
            BlockingQueue<String> seen = new LinkedBlockingQueue<>();
            session.createConsumer(QUEUE).setMessageListener(message -> {
                try {
                    seen.add(text(message));
                    boolean isPoison = text(message).equals("1");
                    if (isPoison && mode == AUTO) throw new IllegalArgumentException("cannot parse");
                    if (mode == CLIENT && isPoison) session.recover();
                    else if (mode == CLIENT) message.acknowledge();
                    else if (mode == TRANSACTED && isPoison) session.rollback();
                    else if (mode == TRANSACTED) session.commit();
                } catch (JMSException e) {
                    seen.add(e.toString());
                }
            });
            for (String want : List.of("0", "1", "1", "1", "2")) equal(take(seen), want);
            awaitDepth(QUEUE, 0);
            session.close();
            MessageConsumer dead = session().createConsumer(queue("DLQ.work"));
            equal(expect(dead, "1").getObjectProperty("n"), 1);
            dead.close();
        }
    }

    public void aPolicyRedeliversWhatTheClientGaveUpOn() throws Exception {
        Session session = session(TRANSACTED, NO_DELAY + "&jms.redeliveryPolicy.maximumRedeliveries=0");
        MessageConsumer consumer = session.createConsumer(queue("patient"));
        send(session(), queue("patient"), "bad");
        for (Long delay : new Long[] {null, 50L, 100L}) {
            equal(expect(consumer, "bad").getObjectProperty("redeliveryDelay"), delay);
            session.rollback();
        }
        expect(session().createConsumer(queue("DLQ.patient")), "bad");
        awaitDepth(queue("patient"), 0);
    }

    public void deadLettersOfOneMessageAreNoDuplicates() throws Exception {
        Session session = session(TRANSACTED, NO_DELAY + "&jms.redeliveryPolicy.maximumRedeliveries=0");
        MessageConsumer a = session.createConsumer(queue("Consumer.A.VirtualTopic.Shared"));
        MessageConsumer b = session.createConsumer(queue("Consumer.B.VirtualTopic.Shared"));
        send(session(), topic("VirtualTopic.Shared"), "bad");
        String id = expect(a, "bad").getJMSMessageID();
        expect(b, "bad");
        session.rollback();
        Session watchful = session(start(new ActiveMQConnectionFactory("failover:(" + url + ")")), AUTO);
        MessageConsumer dead = watchful.createConsumer(queue("DLQ.shared"));
        equal(expect(dead, "bad").getJMSMessageID(), id);
        equal(expect(dead, "bad").getJMSMessageID(), id);
        awaitDepth(queue("DLQ.shared"), 0);
    }

    public void nonBlockingRedeliveryCommitsOutOfOrder() throws Exception {
        fill(QUEUE, 10);
        Session session = session(TRANSACTED, "jms.nonBlockingRedelivery=true&jms.redeliveryPolicy.initialRedeliveryDelay=20");
        MessageConsumer consumer = session.createConsumer(QUEUE);
        expect(consumer, "0", "1");
        awaitPrefetched(consumer, 8);
        session.rollback();
        Set<String> texts = new TreeSet<>(receive(consumer, 3));
        session.commit();
        awaitDepth(QUEUE, 7);
        texts.addAll(receive(consumer, 7));
        session.commit();
        equal(List.copyOf(texts), numbers(0, 10));
        awaitDepth(QUEUE, 0);
    }

    public void aTemporaryQueueBelongsToItsConnection() throws Exception {
        Session owner = session(), other = session();
        TemporaryQueue temporary = owner.createTemporaryQueue();
        refused(InvalidDestinationException.class, "", () -> other.createConsumer(temporary));
        send(owner, temporary, "kept");
        equal(browse(owner.createBrowser(temporary)), List.of("kept"));
        MessageConsumer consumer = owner.createConsumer(temporary);
        equal(expect(consumer, "kept").getJMSDestination(), temporary);
        consumer.close();
        temporary.delete();
        refused(InvalidDestinationException.class, "", () -> send(owner, temporary, "late"));
        refused(InvalidSelectorException.class, "", () -> owner.createConsumer(QUEUE, "n >"));
    }

    public void oneSessionSettlesSeveralConsumers() throws Exception {
        for (int mode : new int[] {CLIENT, TRANSACTED}) {
            fill(queue("a,b"), 4);
            Session session = session(mode, "");
            MessageConsumer a = session.createConsumer(queue("a"));
            awaitPrefetched(a, 4);
            MessageConsumer b = session.createConsumer(queue("b"));
            expect(b, "0");
            expect(a, "0").acknowledge();
            if (mode == TRANSACTED) session.commit();
            expect(b, "1");
            expect(a, "1");
            session.close();
            session = session();
            a = session.createConsumer(queue("a"));
            b = session.createConsumer(queue("b"));
            check(expect(a, "1").getJMSRedelivered() && expect(b, "1").getJMSRedelivered(), "a message that the program has seen is not marked");
            // The client names only the latest delivery that its program has seen, so the mark is exact only behind that one.
            expect(a, "2", "3");
            check(!expect(b, "2", "3").getJMSRedelivered(), "3 was only prefetched");
            session.close();
        }
    }

    public void aSessionThatAcknowledgesByItselfLeavesNothingMarked() throws Exception {
        fill(queue("a,b"), 2);
        Session session = session();
        awaitPrefetched(session.createConsumer(queue("a")), 2);
        expect(session.createConsumer(queue("b")), "0");
        session.close();
        check(!expect(session().createConsumer(queue("a")), "0").getJMSRedelivered(), "0 was only prefetched");
    }

    public void aTopicServesAPrefetchOfZero() throws Exception {
        Session session = session(AUTO, "jms.clientID=c&jms.prefetchPolicy.all=0");
        MessageConsumer plain = session.createConsumer(topic("news")), durable = session.createDurableSubscriber(topic("news"), "d");
        fill(topic("news"), 5);
        for (MessageConsumer consumer : List.of(plain, durable)) {
            for (String number : numbers(0, 5)) equal(text(consumer.receiveNoWait()), number);
            equal(consumer.receiveNoWait(), null);
        }
    }

    public void aServerSessionPoolIsServed() throws Exception {
        for (int mode : new int[] {AUTO, TRANSACTED}) {
            fill(QUEUE, 30);
            Connection connection = connect("");
            Session session = session(connection, mode);
            BlockingQueue<Message> seen = new LinkedBlockingQueue<>();
            session.setMessageListener(seen::add);
            ExecutorService worker = Executors.newSingleThreadExecutor();
            connection.createConnectionConsumer(QUEUE, null, () -> new ServerSession() {
                public Session getSession() { return session; }

                public void start() {
                    worker.submit(() -> {
                        session.run();
                        if (mode == TRANSACTED) session.commit();
                        return null;
                    });
                }
            }, 5);
            for (String number : numbers(0, 30)) equal(text(take(seen)), number);
            awaitDepth(QUEUE, 0);
            worker.shutdown();
            connection.close();
        }
    }

    public void otherWaysOfAcknowledgingDrainAQueue() throws Exception {
        for (String option : List.of("transactedIndividualAck=true", "sendAcksAsync=false", "alwaysSessionAsync=false", "dispatchAsync=false")) {
            fill(QUEUE, 12);
            Session session = session(TRANSACTED, NO_DELAY + "&jms.prefetchPolicy.all=3&jms." + option);
            MessageConsumer consumer = session.createConsumer(QUEUE);
            expect(consumer, numbers(0, 8));
            session.rollback();
            expect(consumer, numbers(0, 12));
            session.commit();
            awaitDepth(QUEUE, 0);
            session.close();
        }
    }

    public void aWholeBatchIsPoisonedTogether() throws Exception {
        fill(QUEUE, 6);
        Session session = session(TRANSACTED, NO_DELAY + "&jms.prefetchPolicy.all=2&jms.redeliveryPolicy.maximumRedeliveries=1");
        MessageConsumer consumer = session.createConsumer(QUEUE);
        for (int attempt = 0; attempt < 2; attempt++) {
            expect(consumer, numbers(0, 4));
            session.rollback();
        }
        expect(consumer, "4", "5");
        session.commit();
        expect(session().createConsumer(queue("DLQ.work")), numbers(0, 4));
    }

    public void aNegativeSequenceEndsAGroup() throws Exception {
        Session session = session();
        MessageConsumer first = session.createConsumer(QUEUE, "part = 1");
        MessageConsumer second = session.createConsumer(QUEUE, "part = 2");
        send(session, QUEUE, "first", "JMSXGroupID", "g", "part", 1);
        send(session, QUEUE, "last", "JMSXGroupID", "g", "JMSXGroupSeq", -1, "part", 1);
        expect(first, "first", "last");
        send(session, QUEUE, "anew", "JMSXGroupID", "g", "part", 2);
        expect(second, "anew");
    }

    public void aConsumerOfHigherPriorityComesFirst() throws Exception {
        session().createConsumer(QUEUE);
        MessageConsumer preferred = session().createConsumer(queue("work?consumer.priority=5"));
        fill(QUEUE, 20);
        expect(preferred, numbers(0, 20));
    }

    public void selectorsSeeHeadersAndTypes() throws Exception {
        Session session = session();
        Message message = session.createTextMessage("m");
        message.setJMSCorrelationID("c");
        message.setJMSType("t");
        message.setStringProperty("digits", "5");
        message.setIntProperty("number", 5);
        message.setStringProperty("JMSXGroupID", "g");
        session.createProducer(QUEUE).send(message);
        for (String selector : List.of("JMSMessageID = '" + message.getJMSMessageID() + "'", "JMSCorrelationID = 'c' AND JMSType = 't'",
                "JMSDeliveryMode = 'PERSISTENT'", "JMSTimestamp = " + message.getJMSTimestamp(), "JMSPriority = 4", "JMSXGroupID = 'g'",
                "digits = '5' AND number = 5.0 AND number / 2 > 1", "missing IS NULL AND JMSExpiration = 0")) {
            equal(selector + browse(session.createBrowser(QUEUE, selector)), selector + "[m]");
        }
        for (String selector : List.of("digits = 5", "number = '5'", "NOT (missing = 1)", "JMSDeliveryMode = 'NON_PERSISTENT'")) {
            equal(selector + browse(session.createBrowser(QUEUE, selector)), selector + "[]");
        }
    }
}
