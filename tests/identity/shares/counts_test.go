package shares_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestConnectionsAreCappedButATakeoverWorks(t *testing.T) {
	s := start(t, member("u", "max_connections = 1"))
	old := s.mqtt(session("u", "a"))
	contains(t, s.refuses(hello("u", "b"), quotaExceeded), "max_connections", `user "u"`)
	contains(t, fails(s.DialSTOMP(), "CONNECT", "", "accept-version:1.2", "login:u", "passcode:"+password("u")), "max_connections")
	s.mqtt(hello("root", "root"))
	latest := s.mqtt(session("u", "a"))
	old.AwaitDisconnect(takenOver)
	s.refuses(hello("u", "b"), quotaExceeded)

	s.reload(member("u", "max_connections = 2"))
	second := s.mqtt(hello("u", "b"))
	s.reload(member("u", "max_connections = 1"))
	second.Sync()
	second.Disconnect()
	latest.Disconnect()
	s.mqtt(hello("u", "c"))
}

func TestSubscriptionsAreCappedAcrossConnectionsAndSessions(t *testing.T) {
	s := start(t, member("u", "max_subscriptions = 3"))
	s.mqtt(session("u", "a")).Subscribe("1", 1).Subscribe("$queue/2", 1).Disconnect()
	other := s.stomp("u").Subscribe("1", "/queue/3")
	c := s.mqtt(hello("u", "b"))
	contains(t, answered(t, subscribe(c, "4"), quotaExceeded), "max_subscriptions", `user "u"`)
	other.Unsubscribe("1")
	c.Subscribe("4", 1).Subscribe("4", 0)
	contains(t, fails(other, "SUBSCRIBE", "", "id:1", "destination:/topic/5"), "max_subscriptions")

	s.Crash()
	c = s.mqtt(session("u", "a")).Subscribe("3", 1)
	answered(t, subscribe(c, "4"), quotaExceeded)
	s.reload(member("u", "max_subscriptions = 4"))
	c.Subscribe("$share/g/4", 1).Disconnect()

	c = s.mqtt(hello("u", "a"))
	for _, filter := range []string{"5", "$queue/6", "$share/g/7", "8"} {
		c.Subscribe(filter, 1)
	}
	answered(t, subscribe(c, "9"), quotaExceeded)
	c.Disconnect()
	last := s.stomp("u").Subscribe("1", "/topic/1").Subscribe("2", "/queue/2").Subscribe("3", "/queue/>").Subscribe("4", "/topic/4")
	contains(t, fails(last, "SUBSCRIBE", "", "id:5", "destination:/topic/5"), "max_subscriptions")
}

func TestSessionsAreCappedAcrossARestart(t *testing.T) {
	s := start(t, member("u", "max_sessions = 2"))
	const durable = "activemq.subscriptionName:d"
	s.mqtt(session("u", "a")).Disconnect()
	s.stomp("u", "client-id:b").Subscribe("1", "/topic/b", durable).Disconnect()
	s.Crash()
	contains(t, s.refuses(session("u", "c"), quotaExceeded), "max_sessions", `user "u"`)
	contains(t, fails(s.stomp("u", "client-id:c"), "SUBSCRIBE", "", "id:1", "destination:/topic/c", durable), "max_sessions")
	s.mqtt(session("u", "a")).Disconnect()
	s.stomp("u", "client-id:b").Subscribe("1", "/topic/changed", durable).Disconnect()

	// A clean connection does not count, and cannot be turned into a session that would.
	clean := s.mqtt(hello("u", "c"))
	s.refuses(session("u", "c"), quotaExceeded)
	clean.Close()

	s.mqtt(hello("u", "a")).Disconnect()
	s.mqtt(session("u", "d")).Disconnect()
	s.refuses(session("u", "e"), quotaExceeded)
	s.reload(member("u", "max_sessions = 3"))
	s.mqtt(session("u", "e"))
}

func TestSessionOfATokensUserCannotBeTaken(t *testing.T) {
	s := start(t, role("web"))
	alice, bob := session("any", "a"), session("any", "a")
	alice.Password, bob.Password = s.token("alice", "web"), s.token("bob", "web")
	s.mqtt(alice).Subscribe("a", 1).Disconnect()
	s.STOMP("client-id:d", "login:any", "passcode:"+alice.Password).Subscribe("1", "/topic/d", "activemq.subscriptionName:d").Disconnect()
	for range 2 {
		contains(t, s.refuses(bob, notAuthorized), "another user")
		s.refuses(hello("root", "a"), notAuthorized)
		contains(t, fails(s.DialSTOMP(), "CONNECT", "", "accept-version:1.2", "client-id:d", "login:any", "passcode:"+bob.Password), "another user")
		s.restart()
	}
	equal(t, "the session's presence", s.mqtt(alice).Connack.SessionPresent, true)
}

func TestDeletedUsersSessionsGoOnlyIfThatIsAsked(t *testing.T) {
	s := start(t, role("device"))
	kept, removed := s.addUser("kept", "device"), s.addUser("removed", "device")
	first, second := s.mqtt(kept).Subscribe("a", 1), s.mqtt(removed).Subscribe("a", 1)
	durable := s.STOMP("client-id:d", "login:removed", "passcode:"+removed.Password).Subscribe("1", "/topic/a", "activemq.subscriptionName:d")
	s.api("users/delete", `{"name": "kept"}`, nil)
	s.api("users/delete", `{"name": "removed", "delete_sessions": true}`, nil)
	first.AwaitDisconnect(notAuthorized)
	second.AwaitDisconnect(notAuthorized)
	durable.AwaitError()

	s.Crash()
	s.mqtt(hello("root", "root")).Publish("a", "waiting", 1)
	equal(t, "the backlog", s.status().Backlog, 1)
	equal(t, "the removed session's presence", s.mqtt(s.addUser("removed", "device")).Connack.SessionPresent, false)
	s.mqtt(s.addUser("kept", "device")).Take("waiting")
}

func TestAnonymousClientsHaveOneShareBetweenThem(t *testing.T) {
	s := startWith(t, anonymousHead, role("guest", "max_connections = 2", "max_stored_bytes = 1500"))
	s.mqtt(gt.Hello{ID: "a"}).Publish("$queue/jobs", large, 1)
	answered(t, publish(s.mqtt(gt.Hello{ID: "b"}), "$queue/jobs", large), quotaExceeded)
	s.refuses(gt.Hello{ID: "c"}, quotaExceeded)
}
