//! Scheduling, stacks and synchronisation. Modules whose names start with `stack` also run in a debug build.

#![no_std]
#![no_main]

extern crate alloc;

mod builder;
mod channels;
mod locals;
mod locks;
mod scopes;
mod stack_borrows;
mod support;
mod waits;
