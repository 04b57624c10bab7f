import java.util.*;
import javax.jms.*;
import javax.jms.Message;
import org.apache.activemq.*;

/** Two bridged gateways. The test's URL, and its STOMP clients, are those of the near one. */
public class Bridged extends JmsTest {
    Session far(int mode, String options) throws Exception { return session(start(new ActiveMQConnectionFactory(ask("far-url") + options)), mode); }

    public void everyKindOfBodyCrosses() throws Exception {
        List<String> ids = Producers.sendEveryKind(session(AUTO, "jms.useCompression=true"), QUEUE);
        Producers.expectEveryKind(far(AUTO, "").createConsumer(QUEUE, "int = 3 AND flag"), ids);
    }

    public void aPrefetchOfZeroPullsFromTheOtherGateway() throws Exception {
        fill(QUEUE, 20);
        expect(far(AUTO, "?jms.prefetchPolicy.all=0").createConsumer(QUEUE), numbers(0, 20));
    }

    public void repliesCrossToTemporaryQueuesAndTopics() throws Exception {
        Session client = session(), service = far(TRANSACTED, "");
        MessageConsumer requests = service.createConsumer(QUEUE);
        for (String number : numbers(0, 20)) {
            Destination replies = number.hashCode() % 2 == 0 ? client.createTemporaryQueue() : client.createTemporaryTopic();
            MessageConsumer consumer = client.createConsumer(replies);
            Message request = client.createTextMessage(number);
            request.setJMSReplyTo(replies);
            client.createProducer(QUEUE).send(request);
            send(service, expect(requests, number).getJMSReplyTo(), "re " + number);
            service.commit();
            equal(expect(consumer, "re " + number).getJMSDestination(), replies);
        }
    }

    public void aStompClientGetsItsReply() throws Exception {
        Session service = far(AUTO, "");
        var serving = inBackground(() -> {
            Message request = receive(service.createConsumer(QUEUE));
            Message reply = service.createTextMessage("pong");
            reply.setJMSCorrelationID(request.getJMSCorrelationID());
            service.createProducer(request.getJMSReplyTo()).send(reply);
        });
        equal(ask("stomp-request /queue/work ping"), "pong 7");
        serving.get();
    }

    public void aStompServiceReplies() throws Exception {
        Session client = far(AUTO, "");
        Message request = client.createTextMessage("ping");
        request.setJMSReplyTo(client.createTemporaryQueue());
        request.setJMSCorrelationID("7");
        client.createProducer(QUEUE).send(request);
        ask("stomp-reply /queue/work");
        equal(receive(client.createConsumer(request.getJMSReplyTo())).getJMSCorrelationID(), "7");
    }
}
