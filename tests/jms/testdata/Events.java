import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import javax.jms.Message;
import javax.jms.Queue;
import org.apache.activemq.*;
import org.apache.activemq.advisory.*;
import org.apache.activemq.command.*;

/** Advisories, and the topic that manages scheduled messages. */
public class Events extends JmsTest {
    static final Topic MANAGEMENT = topic(ScheduledMessage.AMQ_SCHEDULER_MANAGEMENT_DESTINATION);

    static <T> T advisory(MessageConsumer consumer, Class<T> type) throws JMSException {
        ActiveMQMessage message = (ActiveMQMessage) receive(consumer);
        check(message.isAdvisory(), "the message is no advisory: " + message);
        equal(message.getStringProperty("originBrokerName"), "trestle");
        return type.cast(message.getDataStructure());
    }

    public void connectionsAreListedAndFollowed() throws Exception {
        MessageConsumer consumer = session(AUTO, "jms.clientID=watcher").createConsumer(AdvisorySupport.getConnectionAdvisoryTopic());
        equal(advisory(consumer, ConnectionInfo.class).getClientId(), "watcher");
        Connection other = connect("jms.clientID=other&jms.userName=u&jms.password=secret");
        ConnectionInfo info = advisory(consumer, ConnectionInfo.class);
        equal(info.getClientId(), "other");
        equal(info.getPassword(), null);
        check(info.getClientIp().startsWith("tcp://127.0.0.1:"), info.getClientIp());
        other.close();
        equal(advisory(consumer, RemoveInfo.class).getObjectId(), info.getConnectionId());
    }

    public void aConsumersAdvisoryHasItsDetailsInEachVersion() throws Exception {
        for (int version : new int[] {9, 12}) {
            Topic news = topic("news" + version);
            MessageConsumer consumer = session(AUTO, "wireFormat.version=" + version).createConsumer(AdvisorySupport.getConsumerAdvisoryTopic(news));
            MessageConsumer subscriber = session(AUTO, "jms.clientID=c" + version).createDurableSubscriber(news, "daily", "n > 1", false);
            ConsumerInfo info = advisory(consumer, ConsumerInfo.class);
            equal(List.of(info.getDestination(), info.getSelector(), info.getSubscriptionName()), List.of(news, "n > 1", "daily"));
            subscriber.close();
            equal(advisory(consumer, RemoveInfo.class).getObjectId(), info.getConsumerId());
        }
    }

    public void aConsumerEventSourceCounts() throws Exception {
        MessageConsumer first = session().createConsumer(QUEUE);
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        ConsumerEventSource source = new ConsumerEventSource(connect(""), QUEUE);
        source.setConsumerListener(event -> events.add(event.isStarted() + " " + event.getConsumerCount()));
        source.start();
        equal(take(events), "true 1");
        session().createConsumer(QUEUE);
        equal(take(events), "true 2");
        first.close();
        equal(take(events), "false 1");
    }

    public void aDestinationSourceListsTheQueues() throws Exception {
        fill(queue("old"), 1);
        DestinationSource source = connect("").getDestinationSource();
        await(source::getQueues, Set.of(queue("old")));
        fill(queue("new.one"), 1);
        await(source::getQueues, Set.of(queue("old"), queue("new.one")));
    }

    /** Requires a BROWSE to bring these texts and no others, and returns the first message. */
    static Message listed(Session session, String... texts) throws JMSException {
        Queue replies = session.createTemporaryQueue();
        MessageConsumer consumer = session.createConsumer(replies);
        Message request = session.createMessage();
        request.setStringProperty(ScheduledMessage.AMQ_SCHEDULER_ACTION, ScheduledMessage.AMQ_SCHEDULER_ACTION_BROWSE);
        request.setJMSReplyTo(replies);
        session.createProducer(MANAGEMENT).send(request);
        send(session, replies, "end");
        List<Message> messages = new ArrayList<>();
        for (String text : texts) messages.add(expect(consumer, text));
        messages.add(expect(consumer, "end"));
        return messages.get(0);
    }

    public void schedulesAreListedAndRemoved() throws Exception {
        Session session = session();
        send(session, queue("a,b"), "twice", ScheduledMessage.AMQ_SCHEDULED_DELAY, 3_600_000L, "n", 7);
        send(session, QUEUE, "last", ScheduledMessage.AMQ_SCHEDULED_DELAY, 7_200_000L);
        Message job = listed(session, "twice", "twice", "last");
        equal(job.getObjectProperty("n"), 7);
        equal(((ActiveMQMessage) job).getOriginalDestination(), queue("a"));
        check(job.getLongProperty(ScheduledMessage.AMQ_SCHEDULED_DELAY) >= 3_600_000, "the delay is too short");

        send(session, MANAGEMENT, "", ScheduledMessage.AMQ_SCHEDULER_ACTION, ScheduledMessage.AMQ_SCHEDULER_ACTION_REMOVE,
            ScheduledMessage.AMQ_SCHEDULED_ID, job.getStringProperty(ScheduledMessage.AMQ_SCHEDULED_ID));
        listed(session, "last");
        refused(JMSException.class, "REMOVEALL", () -> send(session, MANAGEMENT, ""));
        Session transacted = session(TRANSACTED, "");
        send(transacted, MANAGEMENT, "", ScheduledMessage.AMQ_SCHEDULER_ACTION, ScheduledMessage.AMQ_SCHEDULER_ACTION_REMOVEALL);
        transacted.commit();
        listed(session);
    }
}
