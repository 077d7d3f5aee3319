//! System tests of building, finding and reading indexes.

mod corpus;
