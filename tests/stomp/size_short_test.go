//go:build !long

package stomp_test

// long has the tests run at their full sizes.
const long = false
