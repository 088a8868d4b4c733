//! Dates as clocks and disks keep them.

/// Seconds since 1970 for a date and a time of day in UTC, or `None` if there is no such moment.
pub(crate) fn unix_seconds(year: u16, month: u8, day: u8, hour: u8, minute: u8, second: u8) -> Option<u64> {
    let year = i32::from(year);
    let date = (1..=12).contains(&month) && (1..=datealgo::days_in_month(year, month)).contains(&day);
    if !(date && hour < 24 && minute < 60 && second < 60) {
        return None;
    }
    datealgo::datetime_to_secs((year, month, day, hour, minute, second)).try_into().ok()
}
