package reprove;

import static org.objectweb.asm.Opcodes.*;

import java.util.*;
import java.util.function.Predicate;
import org.objectweb.asm.Handle;
import org.objectweb.asm.tree.*;

/** Puts probes in one method. It adds no branch, so the method's stack frames still hold. */
final class Instrumenter {
    private static final String[] CONDITIONS = {"==", "!=", "<", ">=", ">", "<="};

    private final ClassNode owner;
    private final MethodNode method;
    private final Predicate<String> isOwn;
    private final Set<LabelNode> passed = new HashSet<>();
    private int line, ordinal;
    /** The width of what the last instruction compared, for the branch that follows it. */
    private int compared = -1;

    Instrumenter(ClassNode owner, MethodNode method, Predicate<String> isOwn) {
        this.owner = owner;
        this.method = method;
        this.isOwn = isOwn;
    }

    private int site(String kind, String what, String more) {
        String name = owner.name.replace('/', '.') + "." + method.name;
        String place = name + (line > 0 ? ", line " + line : ", instruction " + ordinal);
        Probe.Site site = new Probe.Site();
        site.json = "{\"kind\":\"" + kind + "\",\"what\":" + Values.quote(what) + ",\"place\":" + Values.quote(place)
            + ",\"line\":" + Values.quote(owner.sourceFile + ":" + line) + more + "}";
        Probe.sites.add(site);
        return Probe.sites.size() - 1;
    }

    private static InsnList probe(String name, String descriptor, int... numbers) {
        InsnList code = new InsnList();
        for (int number : numbers) code.add(new LdcInsnNode(number));
        code.add(new MethodInsnNode(INVOKESTATIC, "reprove/Probe", name, descriptor));
        return code;
    }

    private static InsnList value(String type, int site) {
        return probe("value", "(" + type + "I)" + type, site);
    }

    void run() {
        InsnList code = method.instructions;
        if (code.size() == 0) return;
        AbstractInsnNode[] all = code.toArray();
        if (method.name.equals("<clinit>")) {
            code.insert(probe("initialise", "(I)V", 1));
            for (AbstractInsnNode one : all) {
                if (one.getOpcode() == RETURN) code.insertBefore(one, probe("initialise", "(I)V", -1));
            }
            return;
        }
        int entry = site("entry", "", "");
        code.insert(probe("mark", "(I)V", entry));
        Map<LabelNode, String> handlers = new HashMap<>();
        for (TryCatchBlockNode block : method.tryCatchBlocks) handlers.put(block.handler, block.type);
        LabelNode handler = null;
        for (AbstractInsnNode one : all) {
            if (one instanceof LineNumberNode) line = ((LineNumberNode) one).line;
            if (one instanceof LabelNode) passed.add((LabelNode) one);
            if (handlers.containsKey(one)) handler = (LabelNode) one;
            if (one.getOpcode() < 0) continue;
            if (handler != null) {
                // What catches everything is mostly a `finally`, which has a copy for when nothing is thrown.
                String type = handlers.get(handler);
                boolean isWay = type != null && !type.equals("java/lang/Throwable");
                int site = isWay ? site("arm", "catch " + type.replace('/', '.'), ",\"parent\":" + entry) : entry;
                code.insertBefore(one, probe("handle", "(I)V", site));
                handler = null;
            }
            instrument(code, one, entry);
            ordinal++;
        }
    }

    private void instrument(InsnList code, AbstractInsnNode one, int entry) {
        int opcode = one.getOpcode();
        int width = compared;
        compared = -1;
        if (opcode == GOTO) {
            if (passed.contains(((JumpInsnNode) one).label)) code.insertBefore(one, probe("mark", "(I)V", entry));
        } else if (one instanceof JumpInsnNode && opcode != JSR) {
            branch(code, (JumpInsnNode) one, width);
        } else if (opcode >= LCMP && opcode <= DCMPG) {
            String pair = opcode <= FCMPG ? "(FFI)I" : "(DDI)I";
            int unordered = opcode == FCMPL || opcode == DCMPL ? -1 : 1;
            code.insertBefore(one, opcode == LCMP ? probe("order", "(JJ)I") : probe("order", pair, unordered));
            code.remove(one);
            compared = opcode == LCMP ? 64 : 0;
        } else if (opcode == TABLESWITCH || opcode == LOOKUPSWITCH) {
            code.insertBefore(one, probe("pick", "(II)I", arms(one)));
        } else if (opcode == IMUL || opcode == LMUL) {
            code.insert(one, value(opcode == IMUL ? "I" : "J", site("product", "", ",\"bits\":" + (opcode == IMUL ? 32 : 64))));
        } else if (opcode >= IALOAD && opcode <= SALOAD) {
            code.insertBefore(one, value("I", site("index", "", ",\"bits\":32")));
        } else if (opcode == NEWARRAY || opcode == ANEWARRAY) {
            code.insertBefore(one, probe("allocate", "(I)I"));
        } else if (opcode == ATHROW) {
            code.insertBefore(one, new InsnNode(DUP));
            code.insertBefore(one, probe("raise", "(Ljava/lang/Object;)V"));
        } else if (opcode == GETSTATIC || opcode == PUTSTATIC) {
            FieldInsnNode field = (FieldInsnNode) one;
            if (isOwn.test(field.owner)) code.insertBefore(one, mark("state", field.owner, field.name));
        } else if (one instanceof MethodInsnNode) {
            MethodInsnNode call = (MethodInsnNode) one;
            if (!isOwn.test(call.owner)) code.insertBefore(one, mark("call", call.owner, call.name));
            if (leadsToThrow(one)) {
                code.insertBefore(one, probe("mute", "(I)V", 1));
                code.insert(one, probe("mute", "(I)V", -1));
            }
        } else if (one instanceof InvokeDynamicInsnNode) {
            for (Object argument : ((InvokeDynamicInsnNode) one).bsmArgs) {
                if (!(argument instanceof Handle) || isOwn.test(((Handle) argument).getOwner())) continue;
                code.insertBefore(one, mark("call", ((Handle) argument).getOwner(), ((Handle) argument).getName()));
            }
        } else {
            constant(code, one);
        }
    }

    private InsnList mark(String kind, String type, String member) {
        String name = type.startsWith("[") ? "java.lang.Object" : type.replace('/', '.');
        return probe("mark", "(I)V", site(kind, name + "." + member, ""));
    }

    /** Whether all that follows is the making of an exception. */
    private static boolean leadsToThrow(AbstractInsnNode from) {
        for (AbstractInsnNode one = from; one != null; one = one.getNext()) {
            int opcode = one.getOpcode();
            if (opcode == ATHROW) return true;
            if (one instanceof JumpInsnNode || (opcode >= TABLESWITCH && opcode <= RETURN)) return false;
        }
        return false;
    }

    private void branch(InsnList code, JumpInsnNode jump, int width) {
        int opcode = jump.getOpcode();
        if (opcode >= IF_ACMPEQ) {
            int condition = opcode == IF_ACMPEQ || opcode == IFNULL ? 0 : 1;
            if (opcode >= IFNULL) code.insertBefore(jump, new InsnNode(ACONST_NULL));
            int site = site("test", "a jump if a " + CONDITIONS[condition] + (opcode >= IFNULL ? " null" : " b"), "");
            code.insertBefore(jump, probe("test", "(Ljava/lang/Object;Ljava/lang/Object;II)Z", condition, site));
        } else {
            int condition = (opcode - IFEQ) % CONDITIONS.length;
            boolean isWithZero = opcode < IF_ICMPEQ && width < 0;
            String what = "a jump if a " + CONDITIONS[condition] + (isWithZero ? " 0" : " b");
            int site = site(condition < 2 ? "test" : "order", what, ",\"bits\":" + (width < 0 ? 32 : width));
            if (isWithZero) code.insertBefore(jump, new InsnNode(ICONST_0));
            code.insertBefore(jump, width < 0 ? probe("test", "(IIII)Z", condition, site) : probe("testOrder", "(III)Z", condition, site));
        }
        jump.setOpcode(IFNE);
    }

    private int arms(AbstractInsnNode one) {
        List<Integer> keys = new ArrayList<>();
        if (one instanceof TableSwitchInsnNode) {
            TableSwitchInsnNode table = (TableSwitchInsnNode) one;
            for (int at = 0; at < table.labels.size(); at++) {
                if (table.labels.get(at) != table.dflt) keys.add(table.min + at);
            }
        } else {
            keys.addAll(((LookupSwitchInsnNode) one).keys);
        }
        int site = site("switch", "a switch", ",\"bits\":32");
        Probe.sites.get(site).keys = keys.stream().mapToInt(key -> key).toArray();
        for (int key : keys) site("arm", "case " + key, ",\"parent\":" + site + ",\"constant\":" + key);
        site("arm", "a switch's default", ",\"parent\":" + site);
        return site;
    }

    private void constant(InsnList code, AbstractInsnNode one) {
        int opcode = one.getOpcode();
        Object constant = null;
        if (opcode >= ICONST_M1 && opcode <= ICONST_5) constant = opcode - ICONST_0;
        if (opcode == LCONST_0 || opcode == LCONST_1) constant = (long) (opcode - LCONST_0);
        if (opcode >= FCONST_0 && opcode <= FCONST_2) constant = (float) (opcode - FCONST_0);
        if (opcode == DCONST_0 || opcode == DCONST_1) constant = (double) (opcode - DCONST_0);
        if (opcode == BIPUSH || opcode == SIPUSH) constant = ((IntInsnNode) one).operand;
        if (opcode == LDC) constant = ((LdcInsnNode) one).cst;
        String type = constant instanceof Integer ? "I" : constant instanceof Long ? "J" : constant instanceof Float ? "F"
            : constant instanceof Double ? "D" : constant instanceof String ? "Ljava/lang/String;" : null;
        if (type != null) code.insert(one, value(type, site("constant", "", ",\"constant\":" + Values.write(constant))));
    }
}
