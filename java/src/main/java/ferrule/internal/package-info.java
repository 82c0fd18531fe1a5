/** Public only so that ferrule's other packages can reach it. It changes without notice. */
package ferrule.internal;
