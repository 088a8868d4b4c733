//! Device drivers that know nothing of threads.

#![no_std]
