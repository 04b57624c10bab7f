import java.net.URL;
import java.util.*;
import javax.jms.*;
import javax.jms.Message;
import javax.jms.Queue;
import org.apache.activemq.*;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** JMS programs for activemq_test.go. The arguments are a method, a prefix of names, a login, and the addresses of ActiveMQ and of any gateway. */
public class Programs {
    static final long TIMEOUT = 30_000;
    static String prefix;
    static ActiveMQConnection broker, gateway;

    public static void main(String[] args) {
        try {
            prefix = args[1] + ".";
            broker = connect(args[4], args[2], args[3]);
            if (args.length > 5) gateway = connect(args[5], null, null);
            Programs.class.getDeclaredMethod(args[0]).invoke(null);
            broker.close();
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    static ActiveMQConnection connect(String address, String user, String password) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory("tcp://" + address).createConnection(user, password);
        connection.start();
        return (ActiveMQConnection) connection;
    }

    static ActiveMQSession session(Connection connection) throws JMSException {
        return (ActiveMQSession) connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    static Queue queue(String name) { return new ActiveMQQueue(name); }

    static Message receive(MessageConsumer consumer) throws JMSException {
        return Objects.requireNonNull(consumer.receive(TIMEOUT), "no message has come");
    }

    /** Leaves in ActiveMQ what a site has there after some years. */
    static void leaveBacklog() throws Exception {
        ActiveMQSession session = session(broker);
        MessageProducer producer = session.createProducer(null);

        broker.getRedeliveryPolicy().setMaximumRedeliveries(0);
        producer.send(queue("failing"), session.createTextMessage("poison"));
        Session transacted = broker.createSession(true, Session.SESSION_TRANSACTED);
        receive(transacted.createConsumer(queue("failing")));
        transacted.rollback();
        transacted.close();

        for (String name : List.of("A.VirtualTopic.orders", "B.VirtualTopic.orders", "C.VirtualTopic.>")) {
            session.createConsumer(queue("Consumer." + name)).close();
        }
        producer.send(new ActiveMQTopic("VirtualTopic.orders"), session.createTextMessage("order"));

        // With a job's id, ActiveMQ takes the message for one that has fired, and keeps its delay.
        Message fired = session.createTextMessage("due");
        fired.setLongProperty(ScheduledMessage.AMQ_SCHEDULED_DELAY, 3_600_000);
        fired.setStringProperty(ScheduledMessage.AMQ_SCHEDULED_ID, "job");
        producer.send(queue("fired"), fired);

        for (int n = 0; n < 5; n++) {
            Message blob = session.createBlobMessage(new URL("file:///never-read"));
            blob.setIntProperty("n", n);
            producer.send(queue("blobs"), blob);
        }
        producer.send(queue("blobs"), session.createTextMessage("behind the blobs"));

        broker.setUseCompression(true);
        producer.send(queue("compressed"), session.createTextMessage("long ".repeat(1000)));
    }

    /** Leaves the kinds of message that STOMP cannot carry, around some that it can. */
    static void leaveEveryKind() throws Exception {
        Session session = session(broker);
        MessageProducer producer = session.createProducer(queue(prefix + "in"));
        for (int n = 0; n < 5; n++) {
            MapMessage map = session.createMapMessage();
            map.setInt("n", n);
            producer.send(map);
        }
        producer.send(session.createBytesMessage());
        StreamMessage stream = session.createStreamMessage();
        stream.writeInt(1);
        producer.send(stream);
        producer.send(session.createTextMessage("text \uD83D\uDE00"));
        producer.send(session.createObjectMessage("an object"));
        producer.send(session.createTextMessage("last"));
    }

    static void crossBothWays() throws Exception {
        for (boolean compresses : new boolean[] {false, true}) {
            broker.setUseCompression(compresses);
            gateway.setUseCompression(compresses);
            cross(session(broker), queue(prefix + "in"), session(gateway), queue("in"));
            cross(session(gateway), queue("out"), session(broker), queue(prefix + "out"));
        }
    }

    /** Sends each kind of message at one end of a bridge, and requires the same at the other. */
    static void cross(Session from, Queue sendTo, Session to, Queue takeFrom) throws Exception {
        BytesMessage bytes = from.createBytesMessage();
        bytes.writeLong(-2);
        MapMessage map = from.createMapMessage();
        map.setShort("short", (short) 7);
        map.setChar("char", 'c');
        map.setDouble("double", 0.1);
        StreamMessage stream = from.createStreamMessage();
        stream.writeFloat(1.5f);
        stream.writeString("two");
        List<Message> messages = List.of(from.createMessage(), from.createTextMessage(), from.createTextMessage(""),
            from.createTextMessage("nul \0 and \uD83D\uDE00"), bytes, map, stream, from.createObjectMessage("an object"));

        MessageProducer producer = from.createProducer(sendTo);
        MessageConsumer consumer = to.createConsumer(takeFrom);
        for (Message sent : messages) {
            sent.setByteProperty("byte", (byte) 1);
            sent.setLongProperty("long", 2);
            sent.setBooleanProperty("boolean", true);
            sent.setStringProperty("string", "3");
            sent.setStringProperty("JMSXGroupID", "group");
            sent.setIntProperty("JMSXGroupSeq", 4);
            sent.setJMSCorrelationID("order 7");
            sent.setJMSType("order");
            sent.setJMSReplyTo(new ActiveMQTopic("answers"));
            producer.send(sent, DeliveryMode.PERSISTENT, 8, 3_600_000);
            List<Object> want = describe(sent), got = describe(receive(consumer));
            if (!got.equals(want)) throw new AssertionError("got\n" + got + ", want\n" + want);
        }
        consumer.close();
    }

    /** Returns all that a program can see of a message, with the class of each value. */
    static List<Object> describe(Message m) throws JMSException {
        List<Object> parts = new ArrayList<>(List.of(m.getClass(), m.getJMSMessageID(), m.getJMSTimestamp(), m.getJMSExpiration(),
            m.getJMSPriority(), m.getJMSDeliveryMode(), m.getJMSCorrelationID(), m.getJMSType(), m.getJMSReplyTo(),
            m.getStringProperty("JMSXGroupID"), m.getIntProperty("JMSXGroupSeq")));
        parts.add(new TreeMap<>(properties(m)));
        if (m instanceof TextMessage text) parts.add(text.getText());
        if (m instanceof ObjectMessage object) parts.add(object.getObject());
        if (m instanceof MapMessage map) parts.addAll(List.of(map.getObject("short"), map.getObject("char"), map.getObject("double")));
        if (m instanceof BytesMessage bytes) {
            bytes.reset();
            parts.addAll(List.of(bytes.getBodyLength(), bytes.readLong()));
        }
        if (m instanceof StreamMessage stream) {
            stream.reset();
            parts.addAll(List.of(stream.readObject(), stream.readObject()));
        }
        return parts;
    }

    static Map<String, Object> properties(Message m) throws JMSException {
        Map<String, Object> all = new HashMap<>();
        for (Object key : Collections.list((Enumeration<?>) m.getPropertyNames())) all.put((String) key, m.getObjectProperty((String) key));
        return all;
    }
}
