select status, count(*) as versions, count(valid_to) as ended
from {{ source('history', 'orders') }}
group by status
