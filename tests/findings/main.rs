//! What hunt finds in a program, on each allocator, and what it names as the cause of a crash.

mod allocators;
mod attribution;
mod causes;
mod contracts;
mod cuda;
mod evidence;
mod exceptions;
mod explanations;
mod heap_stacks;
mod leaks;
mod reads;
mod repeats;
mod stories;
mod types;
mod understanding;
