/** The style sheets of all the modules in a widget, which `bundle.py` declares. */
declare const STYLES: string;
