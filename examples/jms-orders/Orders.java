import java.io.IOException;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Orders is an ordinary JMS program for ActiveMQ. Its argument is the broker's URL. */
public class Orders {
    private static final int ORDERS = 3;
    private static final long TIMEOUT_MILLIS = 30_000;

    public static void main(String[] args) throws JMSException, IOException {
        Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection();
        try {
            connection.start();
            processOrders(connection);
            requestAndReply(connection);
        } finally {
            connection.close();
        }
    }

    private static void processOrders(Connection connection) throws JMSException, IOException {
        // A group's queue collects messages from its first subscription on, so the consumers come first.
        Session billing = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer toBill = billing.createConsumer(billing.createQueue("Consumer.Billing.VirtualTopic.Orders"));
        Session shipping = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        Queue toShip = shipping.createQueue("Consumer.Shipping.VirtualTopic.Orders");
        shipping.createConsumer(toShip).close();

        Session shop = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        MessageProducer orders = shop.createProducer(shop.createTopic("VirtualTopic.Orders"));
        for (int n = 1; n <= ORDERS; n++) {
            orders.send(shop.createTextMessage("order " + n));
        }
        System.out.println("the shop sent " + ORDERS + " orders");

        System.out.println("billing took " + receive(toBill).getText() + ", and rolls back");
        billing.rollback();
        TextMessage again = receive(toBill);
        billing.commit();
        System.out.println("billing committed " + again.getText() + ", redelivered: " + again.getJMSRedelivered());

        System.out.println("restart the gateway if you like, and press Enter");
        System.in.read();

        for (int n = 2; n <= ORDERS; n++) {
            TextMessage order = receive(toBill);
            billing.commit();
            System.out.println("billing committed " + order.getText());
        }
        MessageConsumer shipper = shipping.createConsumer(toShip);
        for (int n = 1; n <= ORDERS; n++) {
            System.out.println("shipping took " + receive(shipper).getText());
        }
    }

    private static void requestAndReply(Connection connection) throws JMSException {
        Session customer = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        TemporaryQueue replies = customer.createTemporaryQueue();
        TextMessage question = customer.createTextMessage("where is order 2?");
        question.setJMSReplyTo(replies);
        customer.createProducer(customer.createQueue("tracking")).send(question);

        Session service = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        TextMessage request = receive(service.createConsumer(service.createQueue("tracking")));
        System.out.println("tracking was asked: " + request.getText());
        Message answer = service.createTextMessage("on its way");
        answer.setJMSCorrelationID(request.getJMSMessageID());
        service.createProducer(request.getJMSReplyTo()).send(answer);

        String selector = "JMSCorrelationID = '" + question.getJMSMessageID() + "'";
        System.out.println("the customer was told: " + receive(customer.createConsumer(replies, selector)).getText());
    }

    private static TextMessage receive(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(TIMEOUT_MILLIS);
        if (message == null) {
            throw new JMSException("no message arrived within " + TIMEOUT_MILLIS + " ms");
        }
        return (TextMessage) message;
    }
}
