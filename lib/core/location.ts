// The CommonJS build replaces this file, since it has no `import.meta`.

/** The URL of this file. Inside a bundle it is the bundle's, or nothing. */
export const moduleUrl: string = import.meta.url;
