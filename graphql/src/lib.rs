//! Parse, normalise, price, merge and split GraphQL documents.
