//! Read and write pull requests and issues on any provider, inside its rate limits.
