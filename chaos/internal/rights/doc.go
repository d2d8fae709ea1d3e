// Package rights has only tests. They send every request that a broker serves with no identity, with too few
// rights and with just enough. Under the build tag compat, Apache Kafka must give the same codes.
package rights
