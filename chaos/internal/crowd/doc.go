// Package crowd measures a broker under thousands of badly behaved connections, in a deployment that it
// starts on loopback. It has only benchmarks, which fail if the broker passes 1 GB or stops serving.
package crowd
