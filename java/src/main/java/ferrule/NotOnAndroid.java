package ferrule;

/** Exempts a class that needs AWT from the check against Android's API. */
@interface NotOnAndroid {}
