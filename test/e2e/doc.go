// Package e2e tests the skein binary on real clusters of local machines.
//
// Its tests have the build tag "machines" and need root. Scenarios share a
// cluster where they can, so each leaves it whole. The tag "full" adds the long
// ones, and "realhosts" one that takes the addresses of hosts of your own.
package e2e
