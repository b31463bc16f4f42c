package reprove;

import java.lang.reflect.*;
import java.nio.LongBuffer;
import java.util.*;

/** Describes types, makes values of them from words, and writes values as JSON. probes/wire.rs has the three forms. */
final class Values {
    private static final int DEEPEST_MADE = 3, DEEPEST_WRITTEN = 200;
    private static final Map<Class<?>, String> PLAIN = Map.ofEntries(
        Map.entry(void.class, "void"), Map.entry(boolean.class, "bool"), Map.entry(char.class, "char"),
        Map.entry(byte.class, "i8"), Map.entry(short.class, "i16"), Map.entry(int.class, "i32"),
        Map.entry(long.class, "i64"), Map.entry(float.class, "f32"), Map.entry(double.class, "f64"),
        Map.entry(String.class, "string"), Map.entry(CharSequence.class, "string"));
    private static final Map<List<Object>, Optional<Constructor<?>>> makers = new HashMap<>();

    private static boolean isOwn(Class<?> type) {
        return type.getClassLoader() instanceof Loader;
    }

    /** Of the constructors whose arguments can be made, the one that takes the most. */
    private static Constructor<?> maker(Class<?> type, int depth) {
        if (depth >= DEEPEST_MADE || !isOwn(type) || Modifier.isAbstract(type.getModifiers())) return null;
        List<Object> key = List.of(type, depth);
        if (!makers.containsKey(key)) {
            makers.put(key, Arrays.stream(type.getDeclaredConstructors())
                .filter(one -> !one.isSynthetic() && !describe(one, depth + 1).contains("{\"other\""))
                .max(Comparator.<Constructor<?>>comparingInt(Constructor::getParameterCount).thenComparing(Constructor::toString)));
        }
        return makers.get(key).orElse(null);
    }

    static String describe(Executable code, int depth) {
        StringJoiner all = new StringJoiner(",");
        Class<?>[] types = code.getParameterTypes();
        for (int at = 0; at < types.length; at++) {
            String name = ((Loader) code.getDeclaringClass().getClassLoader()).parameterName(code, at);
            all.add("[" + quote(name) + "," + describe(types[at], depth) + "]");
        }
        return all.toString();
    }

    static String describe(Class<?> type, int depth) {
        if (PLAIN.containsKey(type)) return quote(PLAIN.get(type));
        if (type.isArray()) return "{\"array\":" + describe(type.getComponentType(), depth) + "}";
        if (type.isEnum()) return "{\"enum\":" + type.getEnumConstants().length + "}";
        Constructor<?> maker = maker(type, depth);
        return maker == null ? "{\"other\":" + quote(type.getTypeName()) + "}" : "{\"new\":[" + describe(maker, depth + 1) + "]}";
    }

    /** What is to be made. It is read whole before any constructor runs, since that may throw. */
    interface Recipe {
        Object make() throws ReflectiveOperationException;
    }

    static Recipe read(Class<?> type, LongBuffer words, int depth) {
        long word = words.get();
        if (type == boolean.class) return () -> word != 0;
        if (type == char.class) return () -> (char) word;
        if (type == byte.class) return () -> (byte) word;
        if (type == short.class) return () -> (short) word;
        if (type == int.class) return () -> (int) word;
        if (type == long.class) return () -> word;
        if (type == float.class) return () -> Float.intBitsToFloat((int) word);
        if (type == double.class) return () -> Double.longBitsToDouble(word);
        if (word < 0) return () -> null;
        if (type.isEnum()) return () -> type.getEnumConstants()[(int) word];
        if (PLAIN.containsKey(type)) {
            char[] units = new char[(int) word];
            for (int at = 0; at < word; at++) units[at] = (char) words.get();
            return () -> new String(units);
        }
        Constructor<?> maker = type.isArray() ? null : maker(type, depth);
        Recipe[] parts = new Recipe[(int) word];
        for (int at = 0; at < word; at++) {
            parts[at] = maker == null ? read(type.getComponentType(), words, depth) : read(maker.getParameterTypes()[at], words, depth + 1);
        }
        return () -> {
            Object made = Array.newInstance(maker == null ? type.getComponentType() : Object.class, parts.length);
            for (int at = 0; at < parts.length; at++) Array.set(made, at, parts[at].make());
            if (maker == null) return made;
            maker.setAccessible(true);
            return maker.newInstance((Object[]) made);
        };
    }

    /** For a name. A surrogate in it is lost. */
    static String quote(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char unit : text.toCharArray()) {
            if (unit < ' ' || unit == '"' || unit == '\\') json.append("\\u").append(Integer.toHexString(0x10000 | unit).substring(1));
            else json.append(Character.isSurrogate(unit) ? '?' : unit);
        }
        return json.append('"').toString();
    }

    static String write(Object value) {
        return write(value, new ArrayList<>());
    }

    private static String write(Object value, List<Object> outer) {
        if (value == null || value instanceof Boolean) return String.valueOf(value);
        if (value instanceof Character) return String.valueOf((int) (Character) value);
        if (value instanceof Double || value instanceof Float) return "{\"$double\":" + Double.doubleToLongBits(((Number) value).doubleValue()) + "}";
        if (value instanceof Integer || value instanceof Long || value instanceof Short || value instanceof Byte) return value.toString();
        if (value instanceof Enum) return quote(((Enum<?>) value).name());
        if (!isOwn(value.getClass()) && (value instanceof CharSequence || value instanceof Number || value instanceof BitSet || value instanceof UUID)) {
            String text = value.toString();
            for (char unit : text.toCharArray()) {
                if (Character.isSurrogate(unit)) return "{\"$utf16\":" + write(text.toCharArray()) + "}";
            }
            return quote(text);
        }
        for (int at = 0; at < outer.size(); at++) {
            if (outer.get(at) == value) return "{\"$cycle\":" + at + "}";
        }
        if (outer.size() > DEEPEST_WRITTEN) return "{\"$opaque\":\"a very deep value\"}";
        outer.add(value);
        String json = writeParts(value, outer);
        outer.remove(outer.size() - 1);
        return json;
    }

    private static String writeParts(Object value, List<Object> outer) {
        if (value instanceof Optional) value = ((Optional<?>) value).stream().toArray();
        if (value instanceof Map) value = ((Map<?, ?>) value).entrySet();
        if (value instanceof Map.Entry) value = new Object[] {((Map.Entry<?, ?>) value).getKey(), ((Map.Entry<?, ?>) value).getValue()};
        if (value instanceof Collection) value = ((Collection<?>) value).toArray();
        if (value.getClass().isArray()) {
            StringJoiner items = new StringJoiner(",", "[", "]");
            for (int at = 0; at < Array.getLength(value); at++) items.add(write(Array.get(value, at), outer));
            return items.toString();
        }
        Class<?> type = value.getClass();
        StringJoiner fields = new StringJoiner(",", "{", "}");
        try {
            for (; isOwn(type) && !type.isSynthetic(); type = type.getSuperclass()) {
                for (Field field : type.getDeclaredFields()) {
                    if (Modifier.isStatic(field.getModifiers())) continue;
                    field.setAccessible(true);
                    fields.add(quote(field.getName()) + ":" + write(field.get(value), outer));
                }
            }
        } catch (IllegalAccessException error) {
            throw new IllegalStateException(error);
        }
        boolean isWhole = type == Object.class || type.getName().equals("java.lang.Record");
        return isWhole ? fields.toString() : "{\"$opaque\":" + quote(type.isSynthetic() ? "a lambda" : type.getName()) + "}";
    }
}
