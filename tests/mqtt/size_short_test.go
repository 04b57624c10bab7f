//go:build !long

package mqtt_test

// long has the tests run at their full sizes.
const long = false
