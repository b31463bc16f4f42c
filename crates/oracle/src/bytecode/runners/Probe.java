package reprove;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** What instrumented code calls. probes/wire.rs says what the sites, the events and the faults are. */
public final class Probe {
    private static final int HELD = 1, ACTED = 2, BOUNDARY = 1, FIRST_HITS = 2;

    static final class Site {
        String json;
        int[] keys;
        long turn = -1, nearest;
        int hits, ways;
    }

    static final class OutOfFuel extends Error {
        OutOfFuel() {
            super(null, null, false, false);
        }
    }

    static final List<Site> sites = new ArrayList<>();
    static long[] events = new long[1024];
    static int length, planted = -1, change, muted, initialising;
    static long fuel, turn;
    static Object thrown;
    /** The operands of the last comparison of longs or floats, for the branch that follows it. */
    private static long left, right;

    private static boolean isPlanted(int site) {
        return site == planted && muted + initialising == 0;
    }

    private static void note(int index, boolean held, boolean acted, long a, long b) {
        if (muted + initialising > 0) return;
        if (--fuel < 0) throw new OutOfFuel();
        if (planted >= 0 && index != planted) return;
        Site site = sites.get(index);
        if (site.turn != turn) {
            site.turn = turn;
            site.hits = site.ways = 0;
            site.nearest = Long.MAX_VALUE;
        }
        int flags = (held ? HELD : 0) | (acted ? ACTED : 0);
        long distance = Math.abs(a - b) & Long.MAX_VALUE;
        boolean isNearer = distance < site.nearest && (distance < 2 || distance < site.nearest / 4);
        if (site.hits >= FIRST_HITS && (site.ways & 1 << flags) != 0 && !isNearer) return;
        site.hits++;
        site.ways |= 1 << flags;
        site.nearest = Math.min(site.nearest, distance);
        log((long) index << 2 | flags);
        log(a);
        log(b);
    }

    static void log(long word) {
        if (length == events.length) events = Arrays.copyOf(events, 2 * length);
        events[length++] = word;
    }

    private static boolean test(boolean held, long a, long b, int site) {
        boolean acts = isPlanted(site) && (change != BOUNDARY || a == b);
        note(site, held, acts, a, b);
        return held != acts;
    }

    /** The conditions are in the order of the JVM's opcodes. */
    private static boolean holds(int a, int b, int condition) {
        switch (condition) {
            case 0: return a == b;
            case 1: return a != b;
            case 2: return a < b;
            case 3: return a >= b;
            case 4: return a > b;
            default: return a <= b;
        }
    }

    public static boolean test(int a, int b, int condition, int site) {
        return test(holds(a, b, condition), a, b, site);
    }

    public static boolean test(Object a, Object b, int condition, int site) {
        return test((a == b) == (condition == 0), 0, 0, site);
    }

    public static boolean testOrder(int order, int condition, int site) {
        return test(holds(order, 0, condition), left, right, site);
    }

    public static int order(long a, long b) {
        left = a;
        right = b;
        return Long.compare(a, b);
    }

    public static int order(double a, double b, int unordered) {
        left = Double.doubleToLongBits(a + 0.0);
        right = Double.doubleToLongBits(b + 0.0);
        return a > b ? 1 : a < b ? -1 : a == b ? 0 : unordered;
    }

    public static int order(float a, float b, int unordered) {
        return order((double) a, b, unordered);
    }

    public static long value(long value, int site) {
        note(site, true, isPlanted(site), value, 0);
        return isPlanted(site) ? value + 1 : value;
    }

    public static int value(int value, int site) {
        return (int) value((long) value, site);
    }

    public static double value(double value, int site) {
        return value(0, site) == 0 ? value : value * 1.0625 + 0.0625;
    }

    public static float value(float value, int site) {
        return value(0, site) == 0 ? value : value * 1.0625f + 0.0625f;
    }

    public static String value(String value, int site) {
        return value(0, site) == 0 ? value : value + "~";
    }

    /** A switch's arms are the sites after its own, and the last is the default. */
    public static int pick(int key, int site) {
        int[] keys = sites.get(site).keys;
        int arm = Arrays.binarySearch(keys, key);
        mark(site + 1 + (arm < 0 ? keys.length : arm));
        return value(key, site);
    }

    public static void mark(int site) {
        note(site, true, false, 0, 0);
    }

    /** An exception may have left muted code. */
    public static void handle(int site) {
        muted = 0;
        mark(site);
    }

    public static int allocate(int count) {
        if (initialising == 0 && (fuel -= Math.max(count, 0) / 16) < 0) throw new OutOfFuel();
        return count;
    }

    public static void mute(int by) {
        muted = Math.max(muted + by, 0);
    }

    public static void initialise(int by) {
        initialising += by;
    }

    public static void raise(Object exception) {
        thrown = exception;
    }

    /** Why an initialiser did not finish. From then on, no static field is known to be right. */
    private static LinkageError failure;

    public static void fail(LinkageError error) {
        if (error instanceof ExceptionInInitializerError) throw error;
        failure = error;
    }

    public static void needStatics() {
        if (failure != null) throw failure;
    }
}
