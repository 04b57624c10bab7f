import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Load runs a JMS workload with ActiveMQ's Java client, and prints one line of JSON with loadgen's keys. The line has
 * the key "error" unless every message arrived unchanged, once and in order. Each producer and each consumer has its
 * own connection, with the client's default settings. The settings are system properties, which bench/compare sets.
 */
public class Load {
    private static final int CONSUMERS = 4;
    private static final long QUIET_MILLIS = 5000;

    private final ConnectionFactory factory = new ActiveMQConnectionFactory(System.getProperty("url"));
    private final boolean queue = System.getProperty("workload").equals("jms-queue-durable");
    private final String brokerPid = System.getProperty("pid");
    private final int bodySize = Math.max(Integer.getInteger("size"), 2 * Integer.BYTES);
    // The limit on undelivered messages gives no broker a reason to drop topic messages or to write them to disk.
    private final int maxInFlight = Integer.getInteger("inflight");
    private final int producers = queue ? 16 : 1;
    private final int copies = queue ? 1 : CONSUMERS;

    private final List<Connection> connections = new ArrayList<>();
    private final AtomicLong sent = new AtomicLong();
    private final AtomicLong delivered = new AtomicLong();
    private volatile boolean stopping;
    private volatile double peakRssMib;

    public static void main(String[] args) {
        Executors.newSingleThreadScheduledExecutor()
            .schedule(() -> fail("the run did not end in time"), millis("timeout"), TimeUnit.MILLISECONDS);
        try {
            finish(new Load().run(), 0);
        } catch (Exception error) {
            fail(error.toString());
        }
    }

    private static long millis(String property) {
        return Math.round(Double.parseDouble(System.getProperty(property)) * 1000);
    }

    private static void fail(String reason) {
        finish("{\"error\": \"" + reason.replaceAll("[\"\\\\\\p{Cntrl}]", " ") + "\"}", 1);
    }

    /** Only the first thread to finish prints its result, because the process ends while it holds the lock. */
    private static synchronized void finish(String json, int status) {
        System.out.println(json);
        Runtime.getRuntime().halt(status);
    }

    private String run() throws Exception {
        List<Receiver> receivers = new ArrayList<>();
        for (int n = 0; n < CONSUMERS; n++) {
            Session session = connect();
            Receiver receiver = new Receiver();
            session.createConsumer(destination(session)).setMessageListener(receiver);
            receivers.add(receiver);
        }
        ExecutorService threads = Executors.newCachedThreadPool();
        List<Future<Integer>> counts = new ArrayList<>();
        for (int n = 0; n < producers; n++) {
            Session session = connect();
            int producer = n;
            counts.add(threads.submit(() -> produce(session, producer)));
        }

        watchMemory(millis("warmup"));
        Sample start = new Sample();
        watchMemory(millis("duration"));
        Sample end = new Sample();

        stopping = true;
        for (Future<Integer> count : counts) {
            count.get();
        }
        awaitDeliveries();
        for (Connection connection : connections) {
            connection.close();
        }
        verify(receivers, counts);
        return report(start, end);
    }

    private Session connect() throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        connection.setExceptionListener(error -> fail(error.toString()));
        connection.start();
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    private Destination destination(Session session) throws JMSException {
        return queue ? session.createQueue("bench.jms") : session.createTopic("bench.jms");
    }

    private byte[] body(int producer, int number) {
        byte[] body = new byte[bodySize];
        Arrays.fill(body, (byte) (producer + number));
        ByteBuffer.wrap(body).putInt(producer).putInt(number);
        return body;
    }

    /** Sends until the run stops, and returns the number of messages. */
    private int produce(Session session, int producer) throws JMSException, InterruptedException {
        MessageProducer out = session.createProducer(destination(session));
        out.setDeliveryMode(queue ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
        int number = 0;
        while (!stopping) {
            if (sent.get() - delivered.get() / copies >= maxInFlight) {
                Thread.sleep(1);
                continue;
            }
            BytesMessage message = session.createBytesMessage();
            message.writeBytes(body(producer, number));
            out.send(message);
            number++;
            sent.incrementAndGet();
        }
        return number;
    }

    /** A Receiver records which messages of each producer one consumer has received. */
    private class Receiver implements MessageListener {
        final BitSet[] seen = new BitSet[producers];

        Receiver() {
            Arrays.setAll(seen, n -> new BitSet());
        }

        @Override
        public synchronized void onMessage(Message message) {
            try {
                BytesMessage bytes = (BytesMessage) message;
                byte[] body = new byte[(int) bytes.getBodyLength()];
                bytes.readBytes(body);
                ByteBuffer fields = ByteBuffer.wrap(body);
                int producer = fields.getInt();
                int number = fields.getInt();
                if (!Arrays.equals(body, body(producer, number))) {
                    fail("a body was changed");
                }
                if (number < seen[producer].length()) {
                    fail("a message arrived twice or out of order");
                }
                seen[producer].set(number);
                delivered.incrementAndGet();
            } catch (JMSException | RuntimeException error) {
                fail(error.toString());
            }
        }
    }

    /** Waits until every message has arrived, or until none has arrived for a while. */
    private void awaitDeliveries() throws InterruptedException {
        long previous = -1;
        while (delivered.get() != previous) {
            previous = delivered.get();
            Thread.sleep(previous < sent.get() * copies ? QUIET_MILLIS : 200);
        }
    }

    private void verify(List<Receiver> receivers, List<Future<Integer>> counts) throws Exception {
        if (delivered.get() != sent.get() * copies) {
            fail(delivered.get() + " deliveries, want " + sent.get() * copies);
        }
        for (int producer = 0; producer < producers; producer++) {
            BitSet all = new BitSet();
            for (Receiver receiver : receivers) {
                synchronized (receiver) {
                    all.or(receiver.seen[producer]);
                }
            }
            int count = counts.get(producer).get();
            if (all.cardinality() != count || all.length() != count) {
                fail(all.cardinality() + " of the " + count + " messages of producer " + producer + " arrived");
            }
        }
    }

    /** Samples the broker's resident memory for a length of time. */
    private void watchMemory(long millis) throws IOException, InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
        while (System.nanoTime() < deadline) {
            String status = Files.readString(Path.of("/proc", brokerPid, "status"));
            String kib = status.split("VmRSS:\\s*")[1].split(" ")[0];
            peakRssMib = Math.max(peakRssMib, Double.parseDouble(kib) / 1024);
            Thread.sleep(100);
        }
    }

    /** A Sample has the counters at one moment. Its times are in seconds. */
    private class Sample {
        final double wall = System.nanoTime() / 1e9;
        final long deliveries = delivered.get();
        final double broker;
        final double self;
        final double machine;

        Sample() throws IOException {
            broker = cpuOf(brokerPid);
            self = cpuOf("self");
            // The fields are user, nice, system, irq, softirq and steal.
            machine = sumTicks(Files.readString(Path.of("/proc/stat")), 1, 2, 3, 6, 7, 8);
        }
    }

    /** Returns a process's user and system time together. */
    private static double cpuOf(String pid) throws IOException {
        String stat = Files.readString(Path.of("/proc", pid, "stat"));
        return sumTicks(stat.substring(stat.lastIndexOf(')') + 2), 11, 12);
    }

    /** Adds up fields that count Linux's ticks of 10 ms, and returns seconds. */
    private static double sumTicks(String line, int... indexes) {
        String[] fields = line.split("\\s+");
        return Arrays.stream(indexes).mapToLong(index -> Long.parseLong(fields[index])).sum() / 100.0;
    }

    private String report(Sample start, Sample end) {
        long deliveries = end.deliveries - start.deliveries;
        if (deliveries == 0) {
            fail("nothing was delivered in the measured time");
        }
        double wall = end.wall - start.wall;
        double broker = end.broker - start.broker;
        double self = end.self - start.self;
        double other = Math.max(0, end.machine - start.machine - broker - self);
        return String.format(Locale.ROOT,
            "{\"sent\": %d, \"msgs_per_s\": %.0f, \"cpu_us_per_msg\": %.2f, \"peak_rss_mib\": %.1f, "
                + "\"broker_cores\": %.2f, \"loadgen_cores\": %.2f, \"other_cores\": %.2f}",
            sent.get(), deliveries / wall, broker * 1e6 / deliveries, peakRssMib, broker / wall, self / wall, other / wall);
    }
}
