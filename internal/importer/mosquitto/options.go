package mosquitto

import (
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// An option is one line of a configuration file.
type option struct {
	name string
	// value is the rest of the line, without the blanks around it.
	value string
	at    importer.Position
}

// word returns the first word of the value. Mosquitto ignores what follows a boolean or a number, such as a comment.
func (o *option) word() string {
	if o == nil || o.value == "" {
		return ""
	}
	return words(o.value)[0]
}

// text returns the value, or "" for an option that is not set.
func (o *option) text() string {
	if o == nil {
		return ""
	}
	return o.value
}

func (o *option) isTrue() bool  { return o.word() == "true" || o.word() == "1" }
func (o *option) isFalse() bool { return o.word() == "false" || o.word() == "0" }

// number returns the value of a numeric option, or fallback if that is not set.
func (o *option) number(fallback int64) int64 {
	n, err := strconv.ParseInt(o.word(), 10, 64)
	if err != nil {
		return fallback
	}
	return n
}

const blanks = " \t"

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(blanks, r) })
}

// beforeComment returns the words before the first that starts with #.
func beforeComment(all []string) []string {
	end := slices.IndexFunc(all, func(word string) bool { return strings.HasPrefix(word, "#") })
	if end < 0 {
		return all
	}
	return all[:end]
}

// A section has the options of the broker, of one listener, of one bridge or of one plugin, by their names.
type section map[string][]*option

func (s section) add(o *option) { s[o.name] = append(s[o.name], o) }

// get returns the last option that has a name, or nil.
func (s section) get(name string) *option {
	all := s[name]
	if len(all) == 0 {
		return nil
	}
	return all[len(all)-1]
}

// A scope says which section an option belongs to.
type scope int

const (
	// ignored is for options that mean nothing to clients, or for which Trestle has no need.
	ignored scope = iota
	ofBroker
	// ofSecurity is ofListener under per_listener_settings, and otherwise ofBroker.
	ofSecurity
	ofListener
	ofBridge
)

// A kind says how an option's value is written.
type kind int

const (
	text kind = iota
	boolean
	number
)

type definition struct {
	scope scope
	kind  kind
}

// definitions has every option of Mosquitto 1.6, 2.0 and 2.1, except for aliases and the options of plugins.
var definitions = func() map[string]definition {
	all := map[string]definition{}
	define := func(s scope, k kind, names string) {
		for name := range strings.FieldsSeq(names) {
			all[name] = definition{s, k}
		}
	}
	define(ignored, text, `auth_plugin_deny_special_chars auto_id_prefix autosave_interval autosave_on_changes
		connection_messages dhparamfile ffdc_output listener_auto_id_prefix log_facility log_timestamp log_timestamp_format
		log_type max_log_entries max_topic_alias_broker packet_buffer_size pid_file retain_expiry_interval retry_interval
		set_tcp_nodelay store_clean_interval tls_engine_kpass_sha1 trace_level trace_output user websockets_headers_size
		websockets_log_level psk_file

		bridge_attempt_unsubscribe bridge_max_topic_alias bridge_reload_type bridge_session_expiry_interval
		bridge_tcp_keepalive bridge_tcp_user_timeout idle_timeout local_clientid local_password local_username
		restart_timeout threshold`)

	define(ofBroker, text, `clientid_prefixes global_plugin include_dir log_dest persistence_file persistence_location
		persistent_client_expiration plugin_load`)
	define(ofBroker, boolean, `allow_duplicate_messages check_retain_source enable_control_api per_listener_settings persistence
		queue_qos0_messages retain_available upgrade_outgoing_qos`)
	define(ofBroker, number, `global_max_clients global_max_connections max_inflight_bytes max_inflight_messages max_keepalive
		max_packet_size max_queued_bytes max_queued_messages memory_limit message_size_limit sys_interval`)

	define(ofSecurity, text, `acl_file password_file plugin`)
	define(ofSecurity, boolean, `allow_anonymous allow_zero_length_clientid`)

	define(ofListener, text, `accept_protocol_versions bind_address bind_interface cafile capath certfile ciphers ciphers_tls1.3
		crlfile http_dir keyfile listener mount_point plugin_use protocol psk_hint socket_domain tls_engine tls_keyform
		tls_version websockets_origin`)
	define(ofListener, boolean, `disable_client_cert_date_checks listener_allow_anonymous proxy_protocol_v2_require_tls
		require_certificate use_identity_as_username use_subject_as_username use_username_as_clientid`)
	define(ofListener, number, `enable_proxy_protocol max_connections max_qos max_topic_alias port`)

	define(ofBridge, text, `address bridge_alpn bridge_bind_address bridge_cafile bridge_capath bridge_certfile bridge_ciphers
		bridge_ciphers_tls1.3 bridge_identity bridge_keyfile bridge_protocol_version bridge_psk bridge_tls_version connection
		notification_topic remote_clientid remote_password remote_username start_type topic`)
	define(ofBridge, boolean, `bridge_insecure bridge_outgoing_retain bridge_require_ocsp bridge_tls_use_os_certs cleansession
		local_cleansession notifications notifications_local_only round_robin try_private`)
	define(ofBridge, number, `bridge_max_packet_size bridge_receive_maximum keepalive_interval`)
	return all
}()

// aliases has the present name of each option that has two.
var aliases = map[string]string{
	"addresses": "address", "auth_plugin": "plugin", "clientid": "remote_clientid", "maximum_qos": "max_qos",
	"password": "remote_password", "retained_persistence": "persistence", "username": "remote_username",
}

// check returns an error if an option's value is not of a kind.
func (o *option) check(k kind) error {
	_, numberErr := strconv.ParseInt(o.word(), 10, 64)
	switch {
	case o.value == "":
		return o.at.Errorf("%s has no value; write one after a space, or remove the line", o.name)
	case k == boolean && !o.isTrue() && !o.isFalse():
		return o.at.Errorf("%s is %.40q; write true or false, in lower case", o.name, o.word())
	case k == number && numberErr != nil:
		return o.at.Errorf("%s is %.40q; write a whole number, with no unit", o.name, o.word())
	}
	return nil
}

// A gap is an option that Trestle has no counterpart for, with what follows from that.
type gap struct {
	name string
	// matters picks the values that make a difference.
	matters func(*option) bool
	rank    importer.Rank
	advice  string
}

func isSet(*option) bool        { return true }
func isPositive(o *option) bool { return o.number(0) > 0 }

func isOneOf(values ...string) func(*option) bool {
	return func(o *option) bool { return slices.Contains(values, o.word()) }
}

// noteGaps adds a note above a table's key for each gap that a section has.
func noteGaps(t *importer.Table, key string, s section, gaps []gap) {
	for _, g := range gaps {
		i := slices.IndexFunc(s[g.name], g.matters)
		if i >= 0 {
			t.NoteKey(key, g.rank, s[g.name][i].at, "%s is not carried over: %s", g.name, g.advice)
		}
	}
}
