//! Why a message was not sent or received.

use core::error::Error;
use core::fmt;

use crate::sync::WaitError;

/// Defines an error whose variants each carry the message that was not sent, which need not be `Debug`.
macro_rules! send_error {
    ($(#[$doc:meta])* $name:ident { $($variant:ident: $text:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $name<T> {
            $(#[doc = concat!("Not sent: ", $text, ".")] $variant(T)),+
        }

        impl<T> $name<T> {
            /// The message that was not sent.
            #[inline]
            pub fn into_inner(self) -> T {
                match self {
                    $(Self::$variant(message))|+ => message,
                }
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant(_) => concat!(stringify!($variant), "(..)")),+
                })
            }
        }

        impl<T> fmt::Display for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant(_) => concat!("cannot send: ", $text)),+
                })
            }
        }

        impl<T> Error for $name<T> {}
    };
}

/// Defines an error of receiving.
macro_rules! recv_error {
    ($(#[$doc:meta])* $name:ident { $($variant:ident: $text:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = concat!("Nothing received: ", $text, ".")] $variant),+
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => concat!("cannot receive: ", $text)),+
                })
            }
        }

        impl Error for $name {}
    };
}

send_error! {
    /// The error of [`SyncSender::send`](super::SyncSender::send) and [`Sender::send`](super::Sender::send).
    SendError { Disconnected: "every receiver is gone", Interrupted: "the thread was interrupted" }
}

send_error! {
    /// The error of [`SyncSender::try_send`](super::SyncSender::try_send).
    TrySendError { Full: "the channel is full", Disconnected: "every receiver is gone" }
}

send_error! {
    /// The error of [`SyncSender::send_timeout`](super::SyncSender::send_timeout).
    SendTimeoutError {
        Timeout: "the channel stayed full",
        Disconnected: "every receiver is gone",
        Interrupted: "the thread was interrupted"
    }
}

recv_error! {
    /// The error of [`Receiver::recv`](super::Receiver::recv).
    RecvError { Disconnected: "every sender is gone", Interrupted: "the thread was interrupted" }
}

recv_error! {
    /// The error of [`Receiver::try_recv`](super::Receiver::try_recv).
    TryRecvError { Empty: "the channel is empty", Disconnected: "every sender is gone" }
}

recv_error! {
    /// The error of [`Receiver::recv_timeout`](super::Receiver::recv_timeout).
    RecvTimeoutError {
        Timeout: "the channel stayed empty",
        Disconnected: "every sender is gone",
        Interrupted: "the thread was interrupted"
    }
}

impl<T> SendTimeoutError<T> {
    #[inline]
    pub(super) fn after(error: WaitError, message: T) -> Self {
        match error {
            WaitError::Interrupted => Self::Interrupted(message),
            WaitError::TimedOut => Self::Timeout(message),
        }
    }
}

impl From<WaitError> for RecvTimeoutError {
    #[inline]
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Interrupted => Self::Interrupted,
            WaitError::TimedOut => Self::Timeout,
        }
    }
}
