// Resource-hours by day, stacked by the groups that used most.
import {gpusFirst, isBytes, isGpu} from './amounts.js';
import {choice, element, paragraph} from './dom.js';

const DAYS = 30;
const DAY_MS = 86400000;
const GROUPINGS = ['namespace', 'queue', 'user', 'worker'];
const NAMED_GROUPS = 5;

const groupingOf = view => GROUPINGS.includes(view.by) ? view.by : GROUPINGS[0];
const sum = (rows, field = 'hours') => rows.reduce((total, row) => total + row[field], 0);
const rounded = hours =>
  hours.toLocaleString([], hours < 10 ? {maximumSignificantDigits: 2} : {maximumFractionDigits: 0});

// `get` reads one page of the answer.
export async function readUsage(view, get) {
  const from = since => get(`usage?${new URLSearchParams({since, by: `day,${groupingOf(view)}`})}`);
  const usage = await from(`${DAYS - 1}d`);
  while (usage.next) {
    const more = await from(usage.next);
    Object.assign(usage, {items: usage.items.concat(more.items), next: more.next, until: more.until});
  }
  return usage;
}

function resourcesOf(usage, view) {
  const all = [...new Set(usage.items.map(row => row.resource))].filter(name => !isBytes(name)).sort(gpusFirst);
  return {offered: all.filter(name => isGpu(name) || name === 'cpu'),
          chosen: all.includes(view.resource) ? view.resource : all[0]};
}

const pressed = (label, changes, is) => choice(label, changes, {'aria-pressed': String(is)});

export const usageChoices = view => GROUPINGS.map(by => pressed(by, {by}, by === groupingOf(view)));

function seriesOf(rows, by) {
  const groups = new Map();
  rows.forEach(row => (groups.get(row[by]) ?? groups.set(row[by], []).get(row[by])).push(row));
  const ranked = [...groups].map(([name, own]) => ({name: name || 'unknown', rows: own}))
    .sort((a, b) => sum(b.rows) - sum(a.rows));
  const others = ranked.splice(NAMED_GROUPS);
  return others.length ? [...ranked, {name: `${others.length} more`, rows: others.flatMap(each => each.rows)}] : ranked;
}

export function usageChart(usage, view) {
  const {offered, chosen} = resourcesOf(usage, view);
  if (!chosen) {
    return [paragraph('quiet', `Nothing has run in the last ${DAYS} days.`)];
  }
  const rows = usage.items.filter(row => row.resource === chosen);
  const series = seriesOf(rows, groupingOf(view));
  const days = Array.from({length: (Date.parse(usage.until) - Date.parse(usage.since)) / DAY_MS + 1},
    (_, index) => new Date(Date.parse(usage.since) + index * DAY_MS).toISOString().slice(0, 10));
  const on = (some, day) => sum(some.filter(row => row.day === day));
  const most = Math.max(...days.map(day => on(rows, day)));
  const column = day => {
    const label = `${day}: ${rounded(on(rows, day))} hours`;
    return element('div', {class: 'day', role: 'img', title: label, 'aria-label': label}, ...series.map((each, index) =>
      element('div', {class: `series${index}`, style: `height: ${100 * on(each.rows, day) / (most || 1)}%`})));
  };
  return [
    element('div', 'choices', ...offered.map(resource => pressed(resource, {resource}, resource === chosen))),
    paragraph('', `${rounded(sum(rows))} hours of ${chosen}: ${rounded(sum(rows, 'borrowedHours'))} borrowed, ` +
                  `${rounded(sum(rows, 'lostHours'))} lost to evictions`),
    element('div', 'chart', ...days.map(column)),
    element('div', 'title quiet', element('span', '', usage.since), `at most ${rounded(most)} a day`,
      element('span', '', usage.until)),
    element('div', 'legend', ...series.map((each, index) =>
      element('span', '', element('i', `series${index}`), `${each.name} ${rounded(sum(each.rows))}`))),
    paragraph('problem', usage.warning),
  ];
}
