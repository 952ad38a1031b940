// The limits on what may be typed. They match `Name` and `Description` in web/page_schema.py.

export const MAX_NAME_LENGTH = 200;
export const MAX_DESCRIPTION_LENGTH = 2000;
