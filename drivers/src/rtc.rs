//! The PC's real-time clock (MC146818).

use crate::calendar;

/// The registers of the second, minute, hour, day, month and year.
const TIME: [u8; 6] = [0x00, 0x02, 0x04, 0x07, 0x08, 0x09];
const STATUS_A: u8 = 0x0A;
const UPDATING: u8 = 1 << 7;
const STATUS_B: u8 = 0x0B;
const HOURS_24: u8 = 1 << 1;
const BINARY: u8 = 1 << 2;
/// Set in the hour after noon, in 12-hour mode.
const PM: u8 = 1 << 7;
/// The chip keeps two digits of the year, and the century has no fixed register.
const CENTURY: u16 = 2000;
/// An update takes 2 ms, and a try at least 1 µs. A missing chip reads as always updating.
const TRIES: usize = 20_000;

/// Seconds since 1970, taking the clock to keep UTC, or `None` if there is no clock or it holds no date.
/// `register` reads one CMOS register.
pub fn read(mut register: impl FnMut(u8) -> u8) -> Option<u64> {
    let mut previous = None;
    // Two equal readings in a row cannot have an update in the middle of either.
    let time = (0..TRIES).find_map(|_| {
        let reading = (register(STATUS_A) & UPDATING == 0).then(|| TIME.map(&mut register));
        core::mem::replace(&mut previous, reading).filter(|_| reading.is_some()).filter(|&time| Some(time) == reading)
    })?;
    let mode = register(STATUS_B);
    let decode = |value: u8| if mode & BINARY != 0 { value } else { (value >> 4) * 10 + (value & 0x0F) };
    let [second, minute, hour, day, month, year] = time;
    let hour = match mode & HOURS_24 {
        0 => decode(hour & !PM) % 12 + if hour & PM != 0 { 12 } else { 0 },
        _ => decode(hour),
    };
    let year = CENTURY + u16::from(decode(year));
    calendar::unix_seconds(year, decode(month), decode(day), hour, decode(minute), decode(second))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-02-29 23:59:58.
    const LEAP_NIGHT: u64 = 1_709_251_198;

    fn chip(mode: u8, time: [u8; 6]) -> impl FnMut(u8) -> u8 {
        move |index| {
            TIME.iter().position(|&at| at == index).map_or(if index == STATUS_B { mode } else { 0 }, |n| time[n])
        }
    }

    #[test]
    fn every_encoding_gives_the_same_moment() {
        assert_eq!(read(chip(HOURS_24, [0x58, 0x59, 0x23, 0x29, 0x02, 0x24])), Some(LEAP_NIGHT));
        assert_eq!(read(chip(0, [0x58, 0x59, PM | 0x11, 0x29, 0x02, 0x24])), Some(LEAP_NIGHT));
        assert_eq!(read(chip(HOURS_24 | BINARY, [58, 59, 23, 29, 2, 24])), Some(LEAP_NIGHT));
        assert_eq!(read(chip(BINARY, [58, 59, 12, 29, 2, 24])), Some(LEAP_NIGHT - 23 * 3600));
    }

    #[test]
    fn a_missing_or_unset_clock_gives_no_time() {
        assert_eq!(read(|_| 0xFF), None);
        assert_eq!(read(|_| 0), None);
    }
}
