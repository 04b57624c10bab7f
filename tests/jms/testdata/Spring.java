import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import org.springframework.jms.connection.*;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.*;

/** Spring opens and closes connections, sessions and consumers far more often than a program written by hand. */
public class Spring extends JmsTest {
    static JmsTemplate template(ConnectionFactory factory) {
        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(TIMEOUT);
        return template;
    }

    static DefaultMessageListenerContainer container(ConnectionFactory factory, Destination destination, SessionAwareMessageListener<Message> listener) {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestination(destination);
        container.setMessageListener(listener);
        container.setReceiveTimeout(100);
        return container;
    }

    static void run(DefaultMessageListenerContainer container, Action meanwhile) throws Exception {
        container.afterPropertiesSet();
        container.start();
        try {
            meanwhile.run();
        } finally {
            container.shutdown();
        }
    }

    public void aTemplateReceivesEachMessageOnceAndAsNew() throws Exception {
        CachingConnectionFactory caching = new CachingConnectionFactory(factory(""));
        caching.setCacheConsumers(false);
        for (ConnectionFactory factory : List.of(factory(""), caching)) {
            for (boolean isTransacted : new boolean[] {false, true}) {
                JmsTemplate template = template(factory);
                template.setSessionTransacted(isTransacted);
                for (String number : numbers(0, 10)) template.convertAndSend("work", number);
                equal(template.browse("work", (session, browser) -> browse(browser)), numbers(0, 10));
                for (String number : numbers(0, 10)) {
                    Message message = template.receive("work");
                    equal(text(message) + " " + message.getJMSRedelivered(), number + " false");
                }
                awaitDepth(QUEUE, 0);
            }
        }
        caching.destroy();
    }

    public void aTemplateGetsRepliesFromAContainer() throws Exception {
        CachingConnectionFactory caching = new CachingConnectionFactory(factory(""));
        run(container(factory(""), QUEUE, (request, session) -> send(session, request.getJMSReplyTo(), "re " + text(request))), () -> {
            for (ConnectionFactory factory : List.of(factory(""), caching)) {
                for (String number : numbers(0, 10)) {
                    equal(text(template(factory).sendAndReceive("work", session -> session.createTextMessage(number))), "re " + number);
                }
            }
        });
        caching.destroy();
    }

    public void aTransactedContainerRetriesAndThenGivesUpAtEveryCacheLevel() throws Exception {
        for (String level : List.of("CACHE_NONE", "CACHE_CONNECTION", "CACHE_SESSION", "CACHE_CONSUMER")) {
            fill(QUEUE, 8);
            List<Integer> counts = new CopyOnWriteArrayList<>();
            ConnectionFactory factory = factory(NO_DELAY + "&jms.redeliveryPolicy.maximumRedeliveries=2");
            DefaultMessageListenerContainer container = container(factory, QUEUE, (message, session) -> {
                send(session, queue("done"), text(message));
                if (!text(message).equals("3")) return;
                counts.add(message.getIntProperty("JMSXDeliveryCount"));
                throw new IllegalArgumentException("cannot parse");
            });
            container.setCacheLevelName(level);
            container.setSessionTransacted(true);
            if (level.equals("CACHE_NONE")) container.setTransactionManager(new JmsTransactionManager(factory));
            run(container, () -> awaitDepth(QUEUE, 0));
            equal(level + counts, level + "[1, 2, 3]");
            Session session = session();
            expect(session.createConsumer(queue("done")), "0", "1", "2", "4", "5", "6", "7");
            expect(session.createConsumer(queue("DLQ.work")), "3");
            session.close();
        }
    }

    public void concurrentListenersShareAQueueThroughCrashes() throws Exception {
        fill(QUEUE, 300);
        ConnectionFactory factory = Failover.factory(url, NO_DELAY + "&jms.prefetchPolicy.all=10&jms.redeliveryPolicy.maximumRedeliveries=-1");
        Semaphore handled = new Semaphore(0);
        DefaultMessageListenerContainer container = container(factory, QUEUE, (message, session) -> {
            send(session, queue("done"), text(message));
            handled.release();
        });
        container.setSessionTransacted(true);
        container.setConcurrentConsumers(3);
        container.setRecoveryInterval(10);
        run(container, () -> {
            for (int crash = 0; crash < 3; crash++) {
                handled.acquire(60);
                ask("crash");
            }
            awaitDepth(QUEUE, 0);
        });
        List<String> done = browse(session().createBrowser(queue("done")));
        done.sort(Comparator.comparing(Integer::valueOf));
        equal(done, numbers(0, 300));
    }

    public void aDurableContainerGetsWhatItMissed() throws Exception {
        Connection first = connect("jms.clientID=c");
        session(first, AUTO).createDurableSubscriber(topic("news"), "d");
        first.close();
        fill(topic("news"), 10);
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        DefaultMessageListenerContainer container = container(factory(""), topic("news"), (message, session) -> seen.add(text(message)));
        container.setClientId("c");
        container.setDurableSubscriptionName("d");
        container.setCacheLevel(DefaultMessageListenerContainer.CACHE_CONNECTION);
        run(container, () -> {
            for (String number : numbers(0, 10)) equal(take(seen), number);
        });
    }
}
