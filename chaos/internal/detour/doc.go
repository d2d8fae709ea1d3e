// Package detour has the benchmarks of `make gateway-bench`, which put the same load on one deployment
// directly and through its gateway. They fail where a target is missed.
package detour
