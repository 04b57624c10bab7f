import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import javax.jms.Message;
import org.apache.activemq.*;
import org.apache.activemq.command.TransactionId;
import org.apache.activemq.command.TransactionInfo;

/** The failover transport, with faults in the midst of its work. */
public class Failover extends JmsTest {
    static final List<String> FAULTS = List.of("crash", "cut", "half-open");

    static ActiveMQConnectionFactory factory(String url, String options) {
        // The client does not repeat a goodbye that a fault has cut off, and waits for the answer until its closeTimeout.
        return new ActiveMQConnectionFactory("failover:(" + url + ")?maxReconnectDelay=20&jms.closeTimeout=1000&" + options);
    }

    Session reconnecting(int mode, String options) throws Exception {
        return session(start(factory(url, NO_DELAY + "&jms.redeliveryPolicy.maximumRedeliveries=-1" + options)), mode);
    }

    /** Causes each kind of fault twice, each time that the test has made some more steps. */
    Future<Void> causeFaults(Semaphore steps, int stepsBetween) {
        return inBackground(() -> {
            for (int i = 0; i < 2 * FAULTS.size(); i++) {
                steps.acquire(stepsBetween);
                ask(FAULTS.get(i % FAULTS.size()));
            }
        });
    }

    public void aSendWhoseConfirmationIsLostIsStoredOnce() throws Exception {
        Session session = reconnecting(AUTO, "");
        MessageProducer producer = session.createProducer(QUEUE);
        int count = 0;
        for (String fault : FAULTS) {
            producer.send(session.createTextMessage("" + count++));
            ask("lose-replies");
            Message message = session.createTextMessage("" + count++);
            Future<Void> sending = inBackground(() -> producer.send(message));
            awaitDepth(QUEUE, count);
            ask(fault);
            sending.get();
        }
        equal(browse(session.createBrowser(QUEUE)), numbers(0, count));
    }

    public void sendsAreStoredOnceThroughFaults() throws Exception {
        Session session = reconnecting(AUTO, "");
        MessageProducer producer = session.createProducer(QUEUE);
        Semaphore steps = new Semaphore(0);
        Future<Void> faults = causeFaults(steps, 30);
        int count = 0;
        for (; !faults.isDone(); count++) {
            producer.send(session.createTextMessage("" + count));
            steps.release();
        }
        faults.get();
        send(session, QUEUE, "" + count);
        equal(browse(session().createBrowser(QUEUE)), numbers(0, count + 1));
    }

    public void clientAcknowledgementLosesNothingThroughFaults() throws Exception {
        for (int prefetch : new int[] {0, 20}) {
            fill(QUEUE, 300);
            Session session = reconnecting(CLIENT, "&jms.prefetchPolicy.all=" + prefetch);
            MessageConsumer consumer = session.createConsumer(QUEUE);
            Semaphore steps = new Semaphore(0);
            Future<Void> faults = causeFaults(steps, 30);
            Set<String> seen = new HashSet<>();
            await(() -> {
                for (Message message = consumer.receive(20); message != null; message = consumer.receive(20)) {
                    check(seen.add(text(message)) || message.getJMSRedelivered(), text(message) + " has come again, and is not marked");
                    message.acknowledge();
                    steps.release();
                }
                return faults.isDone() && ask("depth /queue/work").equals("0");
            }, true);
            faults.get();
            equal(seen.size(), 300);
            session.close();
        }
    }

    public void transactionsMoveEachMessageOnceThroughFaults() throws Exception {
        for (int prefetch : new int[] {0, 1, 100}) {
            fill(QUEUE, 300);
            Session session = reconnecting(TRANSACTED, "&jms.prefetchPolicy.all=" + prefetch);
            MessageConsumer consumer = session.createConsumer(QUEUE);
            MessageProducer producer = session.createProducer(queue("done" + prefetch));
            Semaphore steps = new Semaphore(0);
            Future<Void> faults = causeFaults(steps, 31);
            await(() -> {
                for (int moved = 1; moved > 0;) {
                    for (moved = 0; moved < 5; moved++) {
                        Message message = consumer.receive(20);
                        if (message == null) break;
                        sendInTransaction(producer, session.createTextMessage(text(message)));
                        steps.release();
                    }
                    commit(session);
                }
                return faults.isDone() && ask("depth /queue/work").equals("0");
            }, true);
            faults.get();
            session.close();
            List<String> done = browse(session().createBrowser(queue("done" + prefetch)));
            done.sort(Comparator.comparing(Integer::valueOf));
            equal(done, numbers(0, 300));
            forgetConnections();
        }
    }

    /** The client may refuse a send after a reconnect, and then refuses the commit too. */
    static void sendInTransaction(MessageProducer producer, Message message) throws JMSException {
        try {
            producer.send(message);
        } catch (javax.jms.IllegalStateException e) {
            equal(e.getMessage(), "transaction marked rollback only");
        }
    }

    /** Reports false if the client says that the transaction was rolled back, which it also says if it cannot tell. */
    static boolean commit(Session session) throws JMSException {
        try {
            session.commit();
            return true;
        } catch (TransactionRolledBackException e) {
            return false;
        }
    }

    public void anOpenTransactionCommitsWholeOrNotAtAll() throws Exception {
        for (String fault : FAULTS) {
            fill(QUEUE, 5);
            Session session = reconnecting(TRANSACTED, "");
            MessageConsumer consumer = session.createConsumer(QUEUE);
            MessageProducer producer = session.createProducer(queue(fault));
            expect(consumer, "0", "1", "2");
            producer.send(session.createTextMessage("before"));
            ask(fault);
            sendInTransaction(producer, session.createTextMessage("after"));
            boolean isCommitted = commit(session);
            session.close();
            Session checker = session();
            equal(browse(checker.createBrowser(queue(fault))), isCommitted ? List.of("before", "after") : List.of());
            expect(checker.createConsumer(QUEUE), numbers(isCommitted ? 3 : 0, 5));
            checker.close();
        }
    }

    public void aCommitThatComesWithoutItsAcknowledgementsIsRefused() throws Exception {
        fill(QUEUE, 1);
        ActiveMQConnection connection = start(factory(url, NO_DELAY));
        ActiveMQSession consuming = (ActiveMQSession) session(connection, TRANSACTED);
        Session sending = session(connection, TRANSACTED);
        expect(consuming.createConsumer(QUEUE), "0");
        consuming.createProducer(queue("done")).send(consuming.createTextMessage("refused"));
        sending.createProducer(queue("done")).send(sending.createTextMessage("replayed"));
        ask("lose-requests");
        Future<Void> reconnected = inBackground(() -> send(session(connection, AUTO), queue("other"), "waits for the new connection"));
        ask("cut");
        reconnected.get();
        // This is what the client sends if the connection breaks within commit(), between the acknowledgements and the commit itself.
        TransactionId id = consuming.getTransactionContext().getTransactionId();
        TransactionInfo commit = new TransactionInfo(connection.getConnectionInfo().getConnectionId(), id, TransactionInfo.COMMIT_ONE_PHASE);
        refused(TransactionRolledBackException.class, "acknowledgements", () -> connection.syncSendPacket(commit));
        sending.commit();
        equal(browse(sending.createBrowser(queue("done"))), List.of("replayed"));
    }

    public void aPullThatGetsADuplicateGoesOn() throws Exception {
        fill(QUEUE, 2);
        MessageConsumer consumer = reconnecting(CLIENT, "&jms.prefetchPolicy.all=0").createConsumer(QUEUE);
        Message first = expect(consumer, "0");
        ask("lose-requests");
        first.acknowledge();
        var second = inBackground(() -> equal(text(consumer.receive()), "1")); // With a timeout, a reconnect may yield null.
        ask("cut");
        second.get();
    }

    public void aPullThatGetsAMessageOfItsOpenTransactionGoesOn() throws Exception {
        fill(QUEUE, 3);
        Session session = reconnecting(TRANSACTED, "&jms.prefetchPolicy.all=0");
        MessageConsumer consumer = session.createConsumer(QUEUE);
        expect(consumer, "0", "1");
        ask("lose-requests");
        var third = inBackground(() -> equal(text(consumer.receive()), "2"));
        ask("cut");
        third.get();
        awaitDepth(QUEUE, commit(session) ? 0 : 3);
    }

    public void aTemporaryQueueAndADurableSubscriptionOutlastFaults() throws Exception {
        Session session = reconnecting(AUTO, "&jms.clientID=c"), service = reconnecting(AUTO, "");
        TemporaryQueue replies = session.createTemporaryQueue();
        MessageConsumer replyConsumer = session.createConsumer(replies), durable = session.createDurableSubscriber(topic("news"), "d");
        MessageConsumer requests = service.createConsumer(QUEUE);
        for (String fault : FAULTS) {
            Message request = session.createTextMessage(fault);
            request.setJMSReplyTo(replies);
            session.createProducer(QUEUE).send(request);
            Destination replyTo = expect(requests, fault).getJMSReplyTo();
            send(service, queue("other"), "makes the acknowledgement durable");
            ask(fault);
            send(session, topic("news"), fault);
            expect(durable, fault);
            send(service, replyTo, fault);
            expect(replyConsumer, fault);
            send(session, queue("other"), "makes the acknowledgements durable");
        }
    }

    public void aCommitWhoseAnswerIsLostIsNotAppliedTwice() throws Exception {
        for (String fault : FAULTS) {
            fill(QUEUE, 2);
            Session session = reconnecting(TRANSACTED, "");
            MessageConsumer consumer = session.createConsumer(QUEUE);
            MessageProducer producer = session.createProducer(queue(fault));
            expect(consumer, "0");
            producer.send(session.createTextMessage("0"));
            ask("lose-replies");
            Future<Void> committing = inBackground(() -> commit(session));
            awaitDepth(queue(fault), 1);
            ask(fault);
            committing.get();
            // A crash may have undone the commit. Either way, the program goes on with what the queue still holds.
            for (String text = ""; !text.equals("1"); session.commit()) {
                text = text(receive(consumer));
                producer.send(session.createTextMessage(text));
            }
            equal(browse(session.createBrowser(queue(fault))), numbers(0, 2));
            session.close();
        }
    }

    public void sendsThatWaitForRoomAreStoredOnceThroughFaults() throws Exception {
        javax.jms.Queue small = queue("small.blocking");
        Session session = reconnecting(AUTO, "");
        List<String> texts = numbers(0, 40).stream().map(number -> number + Producers.KILOBYTE).toList();
        Future<Void> sending = inBackground(() -> {
            MessageProducer producer = session.createProducer(small);
            for (String text : texts) producer.send(session.createTextMessage(text));
        });
        for (String fault : FAULTS) {
            await(() -> Integer.parseInt(ask("depth /queue/small.blocking")) >= 12, true);
            ask(fault);
        }
        expect(session().createConsumer(small), texts);
        sending.get();
        awaitDepth(small, 0);
    }

    public void trackedAsynchronousSendsAreStoredOnce() throws Exception {
        Session session = reconnecting(AUTO, "&trackMessages=true&maxCacheSize=10000000&jms.useAsyncSend=true");
        MessageProducer producer = session.createProducer(QUEUE);
        int count = 0;
        for (String fault : FAULTS) {
            for (int i = 0; i < 50; i++) producer.send(session.createTextMessage("" + count++));
            ask(fault);
        }
        producer.send(session.createTextMessage("" + count++));
        awaitDepth(QUEUE, count);
        equal(browse(session.createBrowser(QUEUE)), numbers(0, count));
    }

    public void listenersLoseNothingThroughFaults() throws Exception {
        for (int mode : new int[] {AUTO, DUPS_OK}) {
            fill(QUEUE, 300);
            Session session = reconnecting(mode, "&jms.prefetchPolicy.all=10");
            Semaphore steps = new Semaphore(0);
            Set<Message> seen = ConcurrentHashMap.newKeySet(); // Messages are equal if their ids are.
            session.createConsumer(QUEUE).setMessageListener(message -> {
                seen.add(message);
                steps.release();
            });
            causeFaults(steps, 30).get();
            await(seen::size, 300);
            awaitDepth(QUEUE, 0);
            session.close();
        }
    }
}
