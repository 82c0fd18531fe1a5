/**
 * ONNX Runtime's inference API, on ferrule's engine. Start at {@link
 * ai.onnxruntime.OrtEnvironment}.
 *
 * <p>Any thread may close any object at any time. Calls that are using it finish, and later ones
 * throw an {@link IllegalStateException}. What is never closed is freed once it is unreachable.
 */
package ai.onnxruntime;
