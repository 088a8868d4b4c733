//! Scheduling, stacks and synchronisation. Modules whose names start with `stack` also run in a debug build.

#![no_std]
#![no_main]

extern crate alloc;

mod builder;
mod channels;
mod deadlocks;
mod dumps;
mod events;
mod executor;
mod exhaustion;
mod heap;
mod locals;
mod locks;
mod scheduling;
mod scopes;
mod stack_borrows;
mod stack_freezing;
mod stack_growth;
mod support;
mod vector_state;
mod waits;
