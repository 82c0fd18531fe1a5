/** What ferrule adds to ONNX Runtime's API. */
package ferrule;
