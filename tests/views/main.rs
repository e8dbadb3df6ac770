//! Reading a trace, sound or not: the report in each format, SQL and the screens.

mod damaged;
mod escapes;
mod odd_input;
mod output;
mod query;
mod query_memory;
mod reads;
mod replay;
mod report;
mod samples;
mod sarif;
mod screens;
mod variables;
