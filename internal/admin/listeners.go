package admin

// A Listener is an open listener for clients, with what a client must know to connect to it.
type Listener struct {
	// Scheme is as in a URL, such as "mqtt+tls".
	Scheme string `json:"scheme"`
	// Host is empty if the listener has every address of its machine.
	Host             string `json:"host"`
	Port             int    `json:"port"`
	TLS              bool   `json:"tls"`
	Loopback         bool   `json:"loopback"`
	Mounted          bool   `json:"mounted"`
	NeedsProxy       bool   `json:"needs_proxy"`
	NeedsLogin       bool   `json:"needs_login"`
	NeedsCertificate bool   `json:"needs_certificate"`
}
