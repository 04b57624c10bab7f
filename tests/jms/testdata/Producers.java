import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import javax.jms.Message;
import javax.jms.Queue;
import javax.transaction.xa.*;
import org.apache.activemq.*;
import org.apache.activemq.command.XATransactionId;

/** Bodies, headers, scheduling and flow control. */
public class Producers extends JmsTest {
    static final String TEXT = "grüße \0 \uD83D\uDE00 ".repeat(500), KILOBYTE = "x".repeat(1024);
    static final byte[] BYTES = {0, -1, 2};
    static final Map<String, Object> VALUES = Map.of("flag", true, "byte", (byte) -1, "short", (short) 2, "int", 3, "long", 1L << 40,
        "float", 1.5f, "double", -2.25, "string", "é");

    /** Sends a message of each kind, with a property of each type, and returns their ids. */
    static List<String> sendEveryKind(Session session, Destination destination) throws JMSException {
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(BYTES);
        bytes.writeUTF(TEXT);
        MapMessage map = session.createMapMessage();
        for (String key : VALUES.keySet()) map.setObject(key, VALUES.get(key));
        map.setBytes("bytes", BYTES);
        map.setChar("char", 'ß');
        StreamMessage stream = session.createStreamMessage();
        for (Object value : VALUES.values()) stream.writeObject(value);
        stream.writeString(TEXT);
        List<String> ids = new ArrayList<>();
        MessageProducer producer = session.createProducer(destination);
        for (Message message : List.of(session.createTextMessage(TEXT), bytes, map, stream, session.createObjectMessage(TEXT), session.createMessage(),
                session.createTextMessage(), session.createTextMessage(""), session.createBytesMessage(), session.createMapMessage(), session.createObjectMessage())) {
            for (String key : VALUES.keySet()) message.setObjectProperty(key, VALUES.get(key));
            message.setJMSType("type");
            message.setJMSCorrelationID("correlation");
            message.setJMSReplyTo(topic("replies"));
            producer.send(message, DeliveryMode.PERSISTENT, 7, 3_600_000);
            ids.add(message.getJMSMessageID());
        }
        return ids;
    }

    static void expectEveryKind(MessageConsumer consumer, List<String> ids) throws JMSException {
        List<Message> got = new ArrayList<>();
        for (String id : ids) {
            Message message = receive(consumer);
            equal(message.getJMSMessageID(), id);
            for (String key : VALUES.keySet()) equal(message.getObjectProperty(key), VALUES.get(key));
            equal(List.of(message.getJMSType(), message.getJMSCorrelationID(), message.getJMSReplyTo(), message.getJMSPriority()),
                List.of("type", "correlation", topic("replies"), 7));
            check(Math.abs(message.getJMSExpiration() - message.getJMSTimestamp() - 3_600_000) < TIMEOUT, "the expiration has changed");
            got.add(message);
        }
        equal(text(got.get(0)), TEXT);
        BytesMessage bytes = (BytesMessage) got.get(1);
        byte[] head = new byte[BYTES.length];
        bytes.readBytes(head);
        equal(head, BYTES);
        equal(bytes.readUTF(), TEXT);
        equal(bytes.readBytes(head), -1);
        MapMessage map = (MapMessage) got.get(2);
        for (String key : VALUES.keySet()) equal(map.getObject(key), VALUES.get(key));
        equal(map.getBytes("bytes"), BYTES);
        equal(map.getObject("char"), 'ß');
        StreamMessage stream = (StreamMessage) got.get(3);
        for (Object value : VALUES.values()) equal(stream.readObject(), value);
        equal(stream.readString(), TEXT);
        equal(((ObjectMessage) got.get(4)).getObject(), TEXT);
        equal(got.get(5).getClass().getSimpleName(), "ActiveMQMessage");
        equal(text(got.get(6)), null);
        equal(text(got.get(7)), "");
        equal(((BytesMessage) got.get(8)).getBodyLength(), 0L);
        equal(((MapMessage) got.get(9)).getMapNames().hasMoreElements(), false);
        equal(((ObjectMessage) got.get(10)).getObject(), null);
    }

    public void everyKindOfBodySurvivesACrash() throws Exception {
        List<String> plain = sendEveryKind(session(), QUEUE), compressed = sendEveryKind(session(AUTO, "jms.useCompression=true"), QUEUE);
        ask("crash");
        forgetConnections();
        MessageConsumer consumer = session().createConsumer(QUEUE, "long = 1099511627776 AND flag AND float < 2 AND JMSPriority = 7");
        expectEveryKind(consumer, plain);
        expectEveryKind(consumer, compressed);
    }

    public void aReceivedMessageCanBeSentOn() throws Exception {
        Session session = session(AUTO, "jms.useCompression=true");
        List<String> ids = new ArrayList<>();
        MessageConsumer consumer = session.createConsumer(QUEUE);
        for (int left = sendEveryKind(session, QUEUE).size(); left > 0; left--) {
            Message message = receive(consumer);
            session.createProducer(queue("next")).send(message, DeliveryMode.PERSISTENT, 7, 3_600_000);
            ids.add(message.getJMSMessageID());
        }
        expectEveryKind(session.createConsumer(queue("next")), ids);
    }

    public void olderProtocolVersionsAndOtherEncodingsWork() throws Exception {
        for (String option : List.of("version=9", "version=10", "version=11", "tightEncodingEnabled=false", "cacheEnabled=false", "sizePrefixDisabled=true")) {
            Session session = session(AUTO, "wireFormat." + option);
            MessageConsumer consumer = session.createConsumer(QUEUE);
            expectEveryKind(consumer, sendEveryKind(session, QUEUE));
            consumer.close();
            awaitDepth(QUEUE, 0);
        }
    }

    public void aPrioritizedQueueDeliversTheHighestFirst() throws Exception {
        Session session = session();
        MessageProducer producer = session.createProducer(queue("prioritized"));
        for (int priority : new int[] {4, 0, 9, 5}) producer.send(session.createTextMessage("" + priority), DeliveryMode.PERSISTENT, priority, 0);
        expect(session.createConsumer(queue("prioritized")), "9", "5", "4", "0");
    }

    public void aScheduledMessageWaitsAndRepeats() throws Exception {
        Session session = session(AUTO, "");
        MessageConsumer consumer = session.createConsumer(QUEUE);
        send(session, QUEUE, "tomorrow", "AMQ_SCHEDULED_DELAY", 86_400_000L);
        long start = System.currentTimeMillis();
        send(session, QUEUE, "soon", "AMQ_SCHEDULED_DELAY", 200);
        expect(consumer, "soon");
        check(System.currentTimeMillis() - start >= 199, "the message has come early");
        // The failover transport drops a message whose id it has seen, so each repetition needs an id of its own.
        consumer.close();
        consumer = session(start(new ActiveMQConnectionFactory("failover:(" + url + ")")), AUTO).createConsumer(QUEUE);
        send(session, QUEUE, "again", "AMQ_SCHEDULED_DELAY", 10L, "AMQ_SCHEDULED_PERIOD", 20L, "AMQ_SCHEDULED_REPEAT", 2);
        expect(consumer, "again", "again", "again");
    }

    public void asynchronousSendsArriveInOrderBeforeTheClose() throws Exception {
        for (String options : List.of("jms.useAsyncSend=true", "jms.useAsyncSend=true&jms.producerWindowSize=2048")) {
            Connection connection = connect(options);
            Session session = session(connection, AUTO);
            MessageProducer producer = session.createProducer(QUEUE);
            for (String number : numbers(0, 300)) producer.send(session.createTextMessage(number));
            connection.close();
            equal(ask("depth /queue/work"), "300");
            MessageConsumer consumer = session().createConsumer(QUEUE);
            expect(consumer, numbers(0, 300));
            consumer.close();
        }
    }

    public void aSessionAtAFullQueueLetsTheOthersGoOn() throws Exception {
        Queue small = queue("small.blocking");
        for (String options : List.of("", "jms.useAsyncSend=true", "jms.useAsyncSend=true&jms.producerWindowSize=4096", "jms.alwaysSyncSend=true")) {
            Connection connection = connect(options);
            Session blocked = session(connection, options.contains("always") ? TRANSACTED : AUTO), free = session(connection, AUTO);
            Future<Void> sending = inBackground(() -> {
                MessageProducer producer = blocked.createProducer(small);
                for (String number : numbers(0, 60)) {
                    producer.send(blocked.createTextMessage(number + KILOBYTE));
                    if (blocked.getTransacted()) blocked.commit();
                }
            });
            await(() -> Integer.parseInt(ask("depth /queue/small.blocking")) >= 10, true);
            MessageConsumer other = free.createConsumer(QUEUE);
            for (String number : numbers(0, 20)) {
                send(free, QUEUE, number);
                expect(other, number);
            }
            expect(free.createConsumer(small), numbers(0, 60).stream().map(number -> number + KILOBYTE).toList());
            sending.get();
            connection.close();
        }
    }

    public void aQueueThatRejectsSaysSoInEveryWayOfSending() throws Exception {
        Queue small = queue("small.rejecting");
        Session session = session();
        refused(ResourceAllocationException.class, "small.rejecting", () -> {
            for (int i = 0; i < 100; i++) send(session, small, KILOBYTE);
        });
        Connection connection = connect("jms.useAsyncSend=true");
        BlockingQueue<JMSException> heard = new LinkedBlockingQueue<>();
        connection.setExceptionListener(heard::add);
        send(session(connection, AUTO), small, KILOBYTE + KILOBYTE);
        check(take(heard).getMessage().contains("small.rejecting"), "the listener has not heard which queue is full");
        Session transacted = session(connection, TRANSACTED);
        send(transacted, QUEUE, "rolled back");
        send(transacted, small, KILOBYTE + KILOBYTE);
        refused(TransactionRolledBackException.class, "small.rejecting", transacted::commit);
        send(transacted, QUEUE, "committed");
        transacted.commit();
        expect(session.createConsumer(QUEUE), "committed");
    }

    public void whatARefusedCommitHasConsumedComesAgain() throws Exception {
        fill(QUEUE, 2);
        Session session = session(TRANSACTED, NO_DELAY);
        MessageConsumer consumer = session.createConsumer(QUEUE);
        expect(consumer, "0");
        send(session, queue("small.rejecting"), KILOBYTE.repeat(32));
        refused(TransactionRolledBackException.class, "", session::commit);
        expect(consumer, "0", "1");
        session.commit();
        awaitDepth(QUEUE, 0);
    }

    public void xaIsRefused() throws Exception {
        XAConnection connection = new ActiveMQXAConnectionFactory(url).createXAConnection();
        XAResource resource = connection.createXASession().getXAResource();
        XATransactionId xid = new XATransactionId();
        xid.setGlobalTransactionId(BYTES);
        xid.setBranchQualifier(BYTES);
        resource.start(xid, XAResource.TMNOFLAGS); // The client waits for no answer to this.
        refused(XAException.class, "XA transactions are not supported", () -> resource.end(xid, XAResource.TMSUCCESS));
        refused(XAException.class, "XA transactions are not supported", () -> resource.prepare(xid));
        refused(XAException.class, "XA transactions are not supported", () -> resource.commit(xid, true));
        refused(XAException.class, "XA transactions are not supported", () -> resource.recover(XAResource.TMSTARTRSCAN));
        connection.close();
    }

    public void aScheduledMessageFollowsItsTransactionToAVirtualTopic() throws Exception {
        MessageConsumer consumer = session().createConsumer(queue("Consumer.A.VirtualTopic.Orders"), "n = 1");
        Session session = session(TRANSACTED, "");
        send(session, topic("VirtualTopic.Orders"), "rolled back", "AMQ_SCHEDULED_DELAY", 1L, "n", 1);
        session.rollback();
        send(session, topic("VirtualTopic.Orders"), "committed", "AMQ_SCHEDULED_DELAY", 20L, "n", 1);
        session.commit();
        expect(consumer, "committed");
    }

    public void aMessageWithoutATimestampKeepsItsDeliveryMode() throws Exception {
        Session session = session();
        MessageProducer producer = session.createProducer(QUEUE);
        producer.setDisableMessageID(true);
        producer.setDisableMessageTimestamp(true);
        MessageConsumer consumer = session.createConsumer(QUEUE);
        for (int mode : new int[] {DeliveryMode.NON_PERSISTENT, DeliveryMode.PERSISTENT}) {
            producer.send(session.createTextMessage("m"), mode, 0, 0);
            Message message = expect(consumer, "m");
            equal(List.of(message.getJMSDeliveryMode(), message.getJMSPriority(), message.getJMSExpiration()), List.of(mode, 0, 0L));
            equal(Collections.list((Enumeration<?>) message.getPropertyNames()), List.of());
        }
    }

    public void aProducerWindowStaysOpenThroughTransactionsAndRefusals() throws Exception {
        Connection connection = connect("jms.useAsyncSend=true&jms.producerWindowSize=4096");
        for (int mode : new int[] {AUTO, TRANSACTED}) {
            Session session = session(connection, mode);
            MessageProducer producer = session.createProducer(null);
            for (int i = 0; i < 40; i++) {
                producer.send(queue("small.rejecting"), session.createTextMessage(KILOBYTE));
                producer.send(topic("unheard"), session.createTextMessage(KILOBYTE), DeliveryMode.NON_PERSISTENT, 4, 0);
            }
            session.close();
        }
    }
}
