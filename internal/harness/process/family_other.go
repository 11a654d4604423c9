//go:build !linux

package process

// family returns a process and all below it.
func family(pid int) []member { return familyByPS(pid) }
