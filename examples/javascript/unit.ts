// What Day.js makes of the name of a unit: "M" and "Months" are both "month".
const SHORT: Record<string, string> = {
  y: 'year', Q: 'quarter', M: 'month', w: 'week', d: 'day', D: 'date', h: 'hour', m: 'minute', s: 'second', ms: 'millisecond',
};

export function unitName(given?: string): string {
  const name = (given ?? '').toLowerCase();
  return SHORT[given as string] ?? (name.endsWith('s') ? name.slice(0, -1) : name);
}
