using System;
using System.Collections.Generic;

namespace Reprove {
    /// What instrumented code calls. probes/wire.rs says what the sites, the events and the faults are.
    public static class Probe {
        const int Held = 1, Acted = 2, Boundary = 1, FirstHits = 2;

        internal sealed class Site {
            public string Json;
            public int Arms, Hits, Ways;
            public long Turn = -1, Nearest;
        }

        sealed class OutOfFuel : Exception {}

        internal static readonly List<Site> Sites = new List<Site>();
        internal static readonly List<long> Events = new List<long>();
        internal static int Planted = -1, Change, Muted, Initialising;
        internal static long Fuel, Turn;
        internal static object Thrown;
        /// The operands of the comparison that is being made.
        static long left, right;

        static bool IsPlanted(int site) => site == Planted && Muted + Initialising == 0;

        static void Note(int index, bool held, bool acted, long a, long b) {
            if (Muted + Initialising > 0) return;
            if (--Fuel < 0) throw new OutOfFuel();
            if (Planted >= 0 && index != Planted) return;
            var site = Sites[index];
            if (site.Turn != Turn) {
                site.Turn = Turn;
                site.Hits = site.Ways = 0;
                site.Nearest = long.MaxValue;
            }
            int flags = (held ? Held : 0) | (acted ? Acted : 0);
            long distance = (a > b ? a - b : b - a) & long.MaxValue;
            bool isNearer = distance < site.Nearest && (distance < 2 || distance < site.Nearest / 4);
            if (site.Hits >= FirstHits && (site.Ways & 1 << flags) != 0 && !isNearer) return;
            site.Hits++;
            site.Ways |= 1 << flags;
            site.Nearest = Math.Min(site.Nearest, distance);
            Events.Add(4L * index + flags);
            Events.Add(a);
            Events.Add(b);
        }

        public static void SeeInt64(long a, long b) {
            left = a;
            right = b;
        }

        public static void SeeInt32(int a, int b) => SeeInt64(a, b);

        public static void SeeDouble(double a, double b) => SeeInt64(Bits(a), Bits(b));

        static long Bits(double number) => number == 0 ? 0 : BitConverter.DoubleToInt64Bits(number);

        public static bool Test(bool held, int site) {
            bool acts = IsPlanted(site) && (Change != Boundary || left == right);
            Note(site, held, acts, left, right);
            left = right = 0;
            return held != acts;
        }

        public static long Int64(long value, int site) {
            Note(site, true, IsPlanted(site), value, 0);
            return IsPlanted(site) ? value + 1 : value;
        }

        public static int Int32(int value, int site) => (int)Int64(value, site);

        public static double Double(double value, int site) => Int64(0, site) == 0 ? value : value * 1.0625 + 0.0625;

        public static float Single(float value, int site) => Int64(0, site) == 0 ? value : value * 1.0625f + 0.0625f;

        public static string String(string value, int site) => Int64(0, site) == 0 ? value : value + "~";

        /// A switch's arms are the sites after its own, and the last is the default.
        public static int Pick(int key, int site) {
            Mark(site + 1 + (int)Math.Min((uint)key, (uint)Sites[site].Arms));
            return Int32(key, site);
        }

        public static void Mark(int site) => Note(site, true, false, 0, 0);

        /// An exception may have left muted code.
        public static void Handle(int site) {
            Muted = 0;
            Mark(site);
        }

        public static int Allocate(int count) {
            if (Initialising == 0 && (Fuel -= Math.Max(count, 0) / 16) < 0) throw new OutOfFuel();
            return count;
        }

        public static void Mute(int by) => Muted = Math.Max(Muted + by, 0);

        public static void Initialise(int by) => Initialising += by;

        public static void Raise(object exception) => Thrown = exception;
    }
}
