// Package growth has the benchmarks of `make growth-bench`, which run a deployment at one size and at ten
// times that. They fail where a target is missed, or a cost grows faster than the size.
package growth
