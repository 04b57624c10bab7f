//go:build long

package selector

// rapidChecks is how many cases each property is tried on.
const rapidChecks = "2000"
