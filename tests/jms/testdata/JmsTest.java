import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.*;
import javax.jms.*;
import javax.jms.Message;
import javax.jms.Queue;
import org.apache.activemq.*;
import org.apache.activemq.command.*;

/** What the tests share. Each public method of a subclass is a test, and runs on an instance of its own. */
public abstract class JmsTest {
    static final long TIMEOUT = 20_000;
    static final int AUTO = Session.AUTO_ACKNOWLEDGE, CLIENT = Session.CLIENT_ACKNOWLEDGE, DUPS_OK = Session.DUPS_OK_ACKNOWLEDGE,
        TRANSACTED = Session.SESSION_TRANSACTED, INDIVIDUAL = ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE;
    /** The client redelivers at once with this option. */
    static final String NO_DELAY = "jms.redeliveryPolicy.initialRedeliveryDelay=0&jms.redeliveryPolicy.redeliveryDelay=0";
    static final Queue QUEUE = queue("work");

    String id, url;
    Thread thread;
    final BlockingQueue<String> answers = new LinkedBlockingQueue<>();
    private final List<Connection> connections = new CopyOnWriteArrayList<>();

    interface Action { void run() throws Exception; }

    /** Has the Go test do something, and returns its answer. */
    synchronized String ask(String request) throws InterruptedException {
        System.out.println(id + " request " + request);
        return answers.take();
    }

    ActiveMQConnectionFactory factory(String options) throws Exception {
        return new ActiveMQConnectionFactory(options.isEmpty() ? url : url + "?" + options);
    }

    ActiveMQConnection start(ConnectionFactory factory) throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        connection.start();
        return (ActiveMQConnection) connection;
    }

    ActiveMQConnection connect(String options) throws Exception { return start(factory(options)); }

    static Session session(Connection connection, int mode) throws JMSException { return connection.createSession(mode == TRANSACTED, mode); }

    /** Returns a session on a new connection. */
    Session session(int mode, String options) throws Exception { return session(connect(options), mode); }

    Session session() throws Exception { return session(AUTO, ""); }

    void closeConnections() throws JMSException {
        for (Connection connection : connections) connection.close();
    }

    /** Follows a crash, after which a connection without the failover transport cannot be closed cleanly. */
    void forgetConnections() { connections.clear(); }

    static Queue queue(String name) { return new ActiveMQQueue(name); }

    static Topic topic(String name) { return new ActiveMQTopic(name); }

    /** Returns the numbers from first up to end, excluding end, as message bodies. */
    static List<String> numbers(int first, int end) { return IntStream.range(first, end).mapToObj(String::valueOf).toList(); }

    /** Sends a text for each number below count, with that number as the property n, in one transaction. */
    void fill(Destination destination, int count) throws Exception {
        Connection connection = connect("");
        Session session = session(connection, TRANSACTED);
        MessageProducer producer = session.createProducer(destination);
        for (int n = 0; n < count; n++) {
            Message message = session.createTextMessage("" + n);
            message.setIntProperty("n", n);
            producer.send(message);
        }
        session.commit();
        connection.close();
    }

    /** Sends a text, with properties that are given as names and values in turn. */
    static void send(Session session, Destination destination, String text, Object... properties) throws JMSException {
        Message message = session.createTextMessage(text);
        for (int i = 0; i < properties.length; i += 2) message.setObjectProperty((String) properties[i], properties[i + 1]);
        MessageProducer producer = session.createProducer(destination);
        producer.send(message);
        producer.close();
    }

    static String text(Message message) throws JMSException { return message == null ? null : ((TextMessage) message).getText(); }

    static Message receive(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(TIMEOUT);
        check(message != null, "no message has come");
        return message;
    }

    static List<String> receive(MessageConsumer consumer, int count) throws JMSException {
        List<String> texts = new ArrayList<>();
        while (texts.size() < count) {
            Message message = consumer.receive(TIMEOUT);
            check(message != null, "of " + count + " messages, only these have come: " + texts);
            texts.add(text(message));
        }
        return texts;
    }

    /** Requires these texts to come next, and returns the last message. */
    static Message expect(MessageConsumer consumer, List<String> texts) throws JMSException {
        Message message = null;
        for (String text : texts) {
            message = consumer.receive(TIMEOUT);
            equal(text(message), text);
        }
        return message;
    }

    static Message expect(MessageConsumer consumer, String... texts) throws JMSException { return expect(consumer, List.of(texts)); }

    static List<String> browse(QueueBrowser browser) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements();) texts.add(text((Message) messages.nextElement()));
        browser.close();
        return texts;
    }

    static <T> T take(BlockingQueue<T> queue) throws InterruptedException {
        T item = queue.poll(TIMEOUT, TimeUnit.MILLISECONDS);
        check(item != null, "nothing has come");
        return item;
    }

    /** Polls until a value is as wanted. */
    static void await(Callable<Object> value, Object want) throws Exception {
        long deadline = System.currentTimeMillis() + TIMEOUT;
        while (!want.equals(value.call())) {
            if (System.currentTimeMillis() > deadline) equal(value.call(), want);
            LockSupport.parkNanos(5_000_000);
        }
    }

    /** Waits until a queue holds this many messages, unacknowledged ones included. */
    void awaitDepth(Queue queue, int depth) throws Exception { await(() -> ask("depth /queue/" + queue.getQueueName()), "" + depth); }

    static void awaitPrefetched(MessageConsumer consumer, int count) throws Exception {
        await(((ActiveMQMessageConsumer) consumer)::getMessageSize, count);
    }

    static Future<Void> inBackground(Action action) {
        FutureTask<Void> task = new FutureTask<>(() -> {
            action.run();
            return null;
        });
        new Thread(task).start();
        return task;
    }

    static void check(boolean holds, String failure) {
        if (!holds) throw new AssertionError(failure);
    }

    static void equal(Object got, Object want) {
        if (!Objects.deepEquals(got, want)) throw new AssertionError(String.format("got %.2000s, want %.2000s", got, want));
    }

    /** Requires an action to throw an exception of a class, whose message has a text in it. */
    static void refused(Class<? extends Exception> want, String text, Action action) {
        try {
            action.run();
        } catch (Exception e) {
            if (want.isInstance(e) && String.valueOf(e.getMessage()).contains(text)) return;
            throw new AssertionError("want a " + want.getName() + " with \"" + text + "\"", e);
        }
        throw new AssertionError("nothing was thrown, want a " + want.getName());
    }
}
