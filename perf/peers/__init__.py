"""weft beside Go, GHC, Tokio and Boost.Fiber: `./bootstrap peers`."""
