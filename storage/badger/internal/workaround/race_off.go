//go:build !race

package workaround

const raceDetector = false
