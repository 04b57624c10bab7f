//go:build !long

package simulation

// sizeFactor multiplies the number of seeds that run unless -seeds is given.
const sizeFactor = 1
