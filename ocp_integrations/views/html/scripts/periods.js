// Stretches of time, in UTC. A time is in seconds since 1970.

import { UNKNOWN } from "./format.js";

const MONDAY = 4 * 86400;
const iso = (time) => new Date(time * 1000).toISOString();
const dateFormat = (options) => {
  const { format } = new Intl.DateTimeFormat("en-US", { timeZone: "UTC", ...options });
  return (time) => format(time * 1000);
};
const dayName = dateFormat({ month: "short", day: "numeric" });
const clockTime = (time) => iso(time).slice(11, 16);
const dayAndTime = (time) => `${dayName(time)} ${clockTime(time)}`;

function evenPeriod(name, seconds, label, origin = 0) {
  const start = (time) => Math.floor((time - origin) / seconds) * seconds + origin;
  return { name, seconds, label, start, next: (time) => start(time) + seconds };
}

function calendarPeriod(name, months, label) {
  const shifted = (periods) => (time) => {
    const date = new Date(time * 1000);
    date.setUTCMonth((Math.floor(date.getUTCMonth() / months) + periods) * months, 1);
    return date.setUTCHours(0, 0, 0, 0) / 1000;
  };
  return { name, seconds: months * 30.4 * 86400, label, start: shifted(0), next: shifted(1) };
}

export const PERIODS = {
  minute: evenPeriod("minute", 60, clockTime),
  hour: evenPeriod("hour", 3600, dayAndTime),
  day: evenPeriod("day", 86400, dayName),
  week: evenPeriod("week", 7 * 86400, dayName, MONDAY),
  month: calendarPeriod("month", 1, dateFormat({ month: "short", year: "numeric" })),
  year: calendarPeriod("year", 12, dateFormat({ year: "numeric" })),
};

export const isoDate = (time) => iso(time).slice(0, 10);
export const moment = (time) => (time == null ? UNKNOWN : `${isoDate(time)} ${clockTime(time)}`);
const isMidnight = (time) => time % 86400 === 0;

// The first and the last time of some groups; none if no time is known.
export function timeSpan(groups) {
  const times = groups.map((group) => group.time).filter((time) => time != null);
  return times.length ? [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))] : [];
}

// A span of time in words. `end` is excluded.
export function spanText(start, end) {
  if (isMidnight(start) && isMidnight(end)) {
    return end - start === 86400 ? dayName(start) : `${dayName(start)} – ${dayName(end - 1)}`;
  }
  return `${dayAndTime(start)} – ${isoDate(start) === isoDate(end) ? clockTime(end) : dayAndTime(end)}`;
}

// A span as the address's `since` and `until`. As on the command line, a date includes that day.
export function spanFilter(start, end) {
  if (isMidnight(start) && isMidnight(end)) return { since: isoDate(start), until: isoDate(end - 1) };
  return { since: iso(start).slice(0, 16), until: iso(end).slice(0, 16) };
}

// Parses `since` or `until`. NaN for anything but a date, or a date and a time.
export function boundOf(text, isEnd) {
  if (!/^\d{4}-\d\d-\d\d(T\d\d:\d\d)?$/.test(text)) return Number.NaN;
  return text.includes("T") ? Date.parse(`${text}Z`) / 1000 : Date.parse(text) / 1000 + (isEnd ? 86400 : 0);
}
