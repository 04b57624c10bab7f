import java.io.FileInputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.jms.*;
import javax.jms.Message;
import javax.net.ssl.TrustManagerFactory;
import org.apache.activemq.*;

/** Logins, grants and limits, all over TLS. */
public class Security extends JmsTest {
    ActiveMQConnectionFactory factory(String url, String password) throws Exception {
        KeyStore trusted = KeyStore.getInstance("JKS");
        trusted.load(null, null);
        try (FileInputStream file = new FileInputStream(ask("authority"))) {
            trusted.setCertificateEntry("authority", CertificateFactory.getInstance("X.509").generateCertificate(file));
        }
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(trusted);
        ActiveMQSslConnectionFactory factory = new ActiveMQSslConnectionFactory(url);
        factory.setKeyAndTrustManagers(null, trust.getTrustManagers(), null);
        factory.setUserName("app");
        factory.setPassword(password);
        return factory;
    }

    public void aWrongPasswordIsASecurityException() throws Exception {
        refused(JMSSecurityException.class, "", () -> start(factory(url, "wrong")));
        refused(JMSSecurityException.class, "", () -> start(factory("failover:(" + url + ")", "wrong")));
        forgetConnections();
    }

    public void aMissingGrantLeavesTheConnectionUsable() throws Exception {
        Connection connection = start(factory(url + "?jms.clientID=c", "secret"));
        Session session = session(connection, AUTO), transacted = session(connection, TRANSACTED);
        refused(JMSSecurityException.class, "closed", () -> session.createProducer(queue("closed")));
        refused(JMSSecurityException.class, "closed", () -> session.createProducer(null).send(queue("open.a,closed"), session.createMessage()));
        refused(JMSSecurityException.class, "spell out", () -> session.createConsumer(topic("ActiveMQ.Advisory.Connection")));
        refused(JMSSecurityException.class, "spell out", () -> session.createProducer(topic("ActiveMQ.Scheduler.Management")));
        refused(JMSSecurityException.class, "send-only", () -> session.createConsumer(queue("send-only")));
        refused(JMSSecurityException.class, "send-only", () -> browse(session.createBrowser(queue("send-only"))));
        refused(JMSSecurityException.class, "closed", () -> session.createDurableSubscriber(topic("closed"), "d"));
        send(transacted, queue("open.a"), "rolled back");
        transacted.createProducer(null).send(queue("closed"), session.createMessage());
        refused(TransactionRolledBackException.class, "closed", transacted::commit);
        send(session, queue("open.a"), "allowed");
        expect(session.createConsumer(queue("open.a")), "allowed");
        TemporaryQueue temporary = session.createTemporaryQueue();
        send(session, temporary, "needs no grant");
        expect(session.createConsumer(temporary), "needs no grant");
    }

    public void aMessageThatIsTooLongLeavesTheConnectionUsable() throws Exception {
        for (String options : new String[] {"", "?jms.useCompression=true"}) {
            Session session = session(start(factory(url + options, "secret")), AUTO);
            for (int size : new int[] {65 << 10, 2 << 20}) {
                refused(ResourceAllocationException.class, "max_message_size", () -> send(session, queue("open.a"), "x".repeat(size)));
            }
            send(session, queue("open.a"), "short");
            expect(session.createConsumer(queue("open.a")), "short");
            session.close();
        }
    }
}
