package jdk.nashorn.api.scripting;

/** Maxwell asks of each value whether it is one of these, and Java has had none since 15. */
public final class ScriptObjectMirror {}
