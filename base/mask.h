#pragma once

/* Overwrites with stars the user and password of a URL in text, also if the URL is malformed. */
void mask_passwords(char *text);
