//! What the passing of time does to a connection: late acknowledgements, retransmission, keep-alive and freezing.

use spin::Once;

use super::super::config::bad_setting;
use super::brief::OVERDUE;
use super::connection::{Phase, SOON, State};
use super::pool::{self, Pressure};
use super::segment::Control;
use super::table;
use crate::io::{self, ErrorKind};
use crate::settings;
use crate::time::{Duration, Instant};

/// A peer that is silent for this long, with data unacknowledged, is taken for dead. A dropped stream gets as long
/// to make progress.
const PATIENCE: Duration = Duration::from_secs(60);
const TIME_WAIT: Duration = Duration::from_secs(10);
const FREEZE_DELAY: Duration = Duration::from_millis(500);
/// A peer's last FIN or RST can be lost, and without probes its connection and thread would then stay for ever.
/// Probes this rare cost 100,000 idle connections next to nothing.
const DEFAULT_KEEPALIVE: Duration = Duration::from_secs(300);
const MAX_KEEPALIVE_PROBES: u8 = 3;
/// Each connection's probes are late by its own share of an eighth of the interval. Those that fell silent together
/// would otherwise draw more answers at once than a link can queue.
const SPREAD: u32 = 8 * STEPS;
const STEPS: u32 = 1 << 12;

static KEEPALIVE: Once<Option<Duration>> = Once::new();

pub(super) fn read_settings() -> io::Result<()> {
    let interval = match settings::value("keepalive") {
        None => Some(DEFAULT_KEEPALIVE),
        Some(text) if text.eq_ignore_ascii_case("off") => None,
        Some(text) => {
            let interval = settings::duration(text).ok().filter(|interval| !interval.is_zero());
            Some(interval.ok_or_else(|| bad_setting("keepalive", "`off` or a time above zero such as 30s"))?)
        }
    };
    KEEPALIVE.call_once(|| interval);
    Ok(())
}

#[inline]
pub(super) fn default_keepalive() -> Option<Duration> {
    *KEEPALIVE.get()?
}

impl State {
    /// Runs the connection's timers, unless the call is for a visit that was since brought forward.
    pub(super) fn visit(&mut self, now: Instant) {
        if self.next_visit.take_if(|due| *due <= now).is_none() {
            return;
        }
        let next = match self.phase {
            Phase::Connecting | Phase::HalfOpen(_) => self.retry_syn(now),
            Phase::Open => self.tend(now),
            Phase::TimeWait if now < self.heard + TIME_WAIT => Some(self.heard + TIME_WAIT),
            Phase::TimeWait | Phase::Closed(_) => return self.end(None),
        };
        self.brief.charge();
        let Some(next) = next else { return };
        // Coming early does no harm, and each lull would otherwise leave one more distant entry in the calendar.
        self.next_visit = self.later_visit.take_if(|later| *later <= next).filter(|&later| later > now);
        self.visit_by(next);
    }

    fn tend(&mut self, now: Instant) -> Option<Instant> {
        // A reply may yet carry the acknowledgement.
        if self.owed() > 0 && !self.in_flight() && now < self.owed_since + SOON {
            return Some(self.owed_since + SOON);
        }
        let waits = self.in_flight() || self.handles == 0;
        let give_up = waits.then(|| self.heard + PATIENCE);
        let probe = !waits && self.probe_at().is_some_and(|at| at <= now);
        if give_up.is_some_and(|at| at <= now) || (probe && self.probes == MAX_KEEPALIVE_PROBES) {
            self.abort(ErrorKind::TimedOut, now);
            return None;
        }
        if probe {
            self.probes += 1;
            self.send_bare(Control::None, self.furthest() - 1, now);
        }
        [give_up.or_else(|| self.probe_at()), self.tend_buffers(now)].into_iter().flatten().min()
    }

    fn probe_at(&self) -> Option<Instant> {
        let interval = self.settings.keepalive?;
        let lateness = interval / SPREAD * (table::hash(self.key) as u32 % STEPS);
        self.heard.checked_add(interval.checked_mul(u32::from(self.probes) + 1)?)?.checked_add(lateness)
    }

    /// Acknowledges, retransmits, or freezes a connection that has gone quiet.
    fn tend_buffers(&mut self, now: Instant) -> Option<Instant> {
        if self.engine.is_none() && self.brief.in_flight() && now >= self.sent_at + OVERDUE {
            self.thaw(now);
        }
        if let Some(engine) = &mut self.engine {
            let next = engine.tend(now.as_nanos(), &mut self.path.sink(now));
            if !engine.can_freeze() || engine.socket().can_recv() {
                return next.map(Instant::from_nanos);
            }
        } else {
            self.transmit(now);
            if self.brief.in_flight() {
                return Some(Some(self.sent_at + OVERDUE).filter(|&due| due > now).unwrap_or(now + SOON));
            }
            self.brief.spool.as_ref()?;
        }
        if now < self.heard + FREEZE_DELAY && pool::pressure() == Pressure::None {
            return Some(self.heard + FREEZE_DELAY);
        }
        self.brief.drop_unacked();
        self.freeze();
        None
    }
}
