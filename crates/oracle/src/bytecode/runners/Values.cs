using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Text;

namespace Reprove {
    /// Describes types, makes values of them from words, and writes values as JSON. probes/wire.rs has the three forms.
    static class Values {
        const int DeepestMade = 3, DeepestWritten = 200;
        public const BindingFlags Declared = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;
        static readonly Dictionary<Type, string> Plain = new Dictionary<Type, string> {
            [typeof(void)] = "void", [typeof(bool)] = "bool", [typeof(char)] = "char", [typeof(sbyte)] = "i8", [typeof(byte)] = "u8",
            [typeof(short)] = "i16", [typeof(ushort)] = "u16", [typeof(int)] = "i32", [typeof(uint)] = "u32", [typeof(long)] = "i64",
            [typeof(ulong)] = "u64", [typeof(float)] = "f32", [typeof(double)] = "f64", [typeof(string)] = "string",
        };
        static readonly Dictionary<Tuple<Type, int>, ConstructorInfo> Makers = new Dictionary<Tuple<Type, int>, ConstructorInfo>();
        public static Assembly Own;

        /// Of the constructors whose arguments can be made, the one that takes the most.
        static ConstructorInfo Maker(Type type, int depth) {
            if (depth >= DeepestMade || type.Assembly != Own || type.IsAbstract || type.ContainsGenericParameters) return null;
            var key = Tuple.Create(type, depth);
            if (!Makers.ContainsKey(key)) {
                Makers[key] = type.GetConstructors(Declared | BindingFlags.Instance)
                    .Where(one => !string.Concat(Describe(one, depth + 1)).Contains("{\"other\""))
                    .OrderBy(one => one.GetParameters().Length).ThenBy(one => one.ToString(), StringComparer.Ordinal).LastOrDefault();
            }
            return Makers[key];
        }

        public static IEnumerable<string> Describe(MethodBase code, int depth) =>
            code.GetParameters().Select(one => $"[{Quote(string.IsNullOrEmpty(one.Name) ? "p" + one.Position : one.Name)},{Describe(one.ParameterType, depth)}]");

        public static string Describe(Type type, int depth) {
            if (type.IsByRef) return Describe(type.GetElementType(), depth);
            // Any number is a value of an enum.
            if (type.IsEnum) return Describe(Enum.GetUnderlyingType(type), depth);
            if (Plain.ContainsKey(type)) return Quote(Plain[type]);
            if (type.IsArray && type.GetArrayRank() == 1) return $"{{\"array\":{Describe(type.GetElementType(), depth)}}}";
            var maker = Maker(type, depth);
            return maker == null ? $"{{\"other\":{Quote(type.ToString())}}}" : $"{{\"new\":[{string.Join(",", Describe(maker, depth + 1))}]}}";
        }

        static object Number(Type type, long word) {
            switch (Type.GetTypeCode(type)) {
                case TypeCode.Boolean: return word != 0;
                case TypeCode.Char: return (char)word;
                case TypeCode.SByte: return (sbyte)word;
                case TypeCode.Byte: return (byte)word;
                case TypeCode.Int16: return (short)word;
                case TypeCode.UInt16: return (ushort)word;
                case TypeCode.Int32: return (int)word;
                case TypeCode.UInt32: return (uint)word;
                case TypeCode.UInt64: return (ulong)word;
                case TypeCode.Single: return BitConverter.ToSingle(BitConverter.GetBytes(word), 0);
                case TypeCode.Double: return BitConverter.Int64BitsToDouble(word);
                default: return word;
            }
        }

        /// What makes the value that starts with `word`. It is read whole before any constructor runs, since that may throw.
        public static Func<object> Read(Type type, long word, BinaryReader words, int depth) {
            if (type.IsByRef) type = type.GetElementType();
            if (type.IsEnum) return () => Enum.ToObject(type, word);
            if (type.IsPrimitive) return () => Number(type, word);
            if (word < 0) return () => null;
            if (type == typeof(string)) {
                var units = Enumerable.Range(0, (int)word).Select(at => (char)words.ReadInt64()).ToArray();
                return () => new string(units);
            }
            if (!type.IsArray) {
                var maker = Maker(type, depth);
                var arguments = maker.GetParameters().Select(one => Read(one.ParameterType, words.ReadInt64(), words, depth + 1)).ToList();
                return () => maker.Invoke(arguments.Select(make => make()).ToArray());
            }
            var items = Enumerable.Range(0, (int)word).Select(at => Read(type.GetElementType(), words.ReadInt64(), words, depth)).ToList();
            return () => {
                var array = Array.CreateInstance(type.GetElementType(), items.Count);
                for (int at = 0; at < items.Count; at++) array.SetValue(items[at](), at);
                return array;
            };
        }

        /// For a name. A surrogate in it is lost.
        public static string Quote(string text) {
            var json = new StringBuilder("\"");
            foreach (char unit in text) {
                if (unit < ' ' || unit == '"' || unit == '\\') json.Append("\\u").Append(((int)unit).ToString("x4"));
                else json.Append(char.IsSurrogate(unit) ? '?' : unit);
            }
            return json.Append('"').ToString();
        }

        public static string Write(object value, List<object> outer = null) {
            if (value == null) return "null";
            if (value is bool) return (bool)value ? "true" : "false";
            if (value is char) return ((int)(char)value).ToString();
            if (value is double || value is float) return $"{{\"$double\":{BitConverter.DoubleToInt64Bits(Convert.ToDouble(value))}}}";
            if (value is Enum) return ((Enum)value).ToString("D");
            if (value.GetType().IsPrimitive) return value.ToString();
            if (value is DateTime) return $"[{((DateTime)value).Ticks},{(int)((DateTime)value).Kind}]";
            if (value is string || value is StringBuilder || value is decimal || value is Guid || value is TimeSpan) {
                string text = Convert.ToString(value, CultureInfo.InvariantCulture);
                return text.Any(char.IsSurrogate) ? $"{{\"$utf16\":{Write(text.ToCharArray())}}}" : Quote(text);
            }
            outer = outer ?? new List<object>();
            int cycle = outer.FindIndex(one => ReferenceEquals(one, value));
            if (cycle >= 0) return $"{{\"$cycle\":{cycle}}}";
            if (outer.Count > DeepestWritten) return "{\"$opaque\":\"a very deep value\"}";
            outer.Add(value);
            string json = WriteParts(value, outer);
            outer.RemoveAt(outer.Count - 1);
            return json;
        }

        static string WriteParts(object value, List<object> outer) {
            var type = value.GetType();
            bool isList = value is ICollection || (value is IEnumerable && type.Namespace == "System.Collections.Generic");
            if (isList) return $"[{string.Join(",", ((IEnumerable)value).Cast<object>().Select(item => Write(item, outer)))}]";
            bool isTuple = new[] { "KeyValuePair", "DictionaryEntry", "Tuple", "ValueTuple" }.Any(type.Name.StartsWith);
            var fields = new List<string>();
            // What a compiler makes for an iterator or a closure has yet to do its work.
            for (; (type.Assembly == Own || isTuple) && !type.Name.StartsWith("<"); type = type.BaseType, isTuple = false) {
                fields.AddRange(type.GetFields(Declared | BindingFlags.Instance).Select(field => $"{Quote(field.Name)}:{Write(field.GetValue(value), outer)}"));
            }
            bool isWhole = type == typeof(object) || type == typeof(ValueType);
            return isWhole ? $"{{{string.Join(",", fields)}}}" : $"{{\"$opaque\":{Quote(type.ToString())}}}";
        }
    }
}
